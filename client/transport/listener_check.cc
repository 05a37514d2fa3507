#include "client/transport/listener_check.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "client/transport/failure.h"

namespace profctl::client {

ListenerCheck::ListenerCheck(const rpc::Address& address, const ConnectOptions& options)
    : address_(address), listener_(rpc::FindLocalListener(address.ip, *address.port)) {
  if (options.tls != nullptr || absl::IsOutOfRange(listener_.status())) return;
  const bool takes_anyone = geteuid() == 0 && !options.own_user_only;
  checks_replies_ = !takes_anyone;
  if (!listener_.ok()) return;
  // Root's listener may be a container's published port, and root can do anything anyway.
  const uid_t user = listener_->user;
  if (user != rpc::kUnmappedUser && (takes_anyone || user == 0 || user == geteuid())) return;
  refusal_ = RefusedHere(absl::StrCat(
      "this port belongs to ", DescribeUser(user),
      options.own_user_only ? ", and did not show that it has the token" : "",
      ", so it is not taken for a worker; check the port number. To profile another user's job, "
      "give the job and the command the same PROFCTL_TOKEN"));
}

std::optional<uid_t> ListenerCheck::owner() const {
  return listener_.ok() ? std::optional(listener_->user) : std::nullopt;
}

absl::Status ListenerCheck::CheckReply() const {
  if (!checks_replies_) return absl::OkStatus();
  const auto now = rpc::FindLocalListener(address_.ip, *address_.port);
  if (now.ok() && now == listener_) return absl::OkStatus();
  // The words are those that gRPC has for the same causes.
  for (const absl::Status& status : {listener_.status(), now.status()}) {
    if (absl::IsResourceExhausted(status)) return absl::UnavailableError(status.message());
  }
  if (now.ok() || listener_.ok()) return absl::UnavailableError("Connection refused");
  return RefusedHere(
      "the kernel cannot say which user answers on this port, so it is not taken for a worker; "
      "give the job and the command the same PROFCTL_TOKEN");
}

std::string DescribeUser(uid_t user) {
  return user == rpc::kUnmappedUser ? "a user outside this user namespace"
                                    : absl::StrCat("user ", user);
}

}  // namespace profctl::client
