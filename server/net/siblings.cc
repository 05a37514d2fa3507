#include "server/net/siblings.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "rpc/address.h"
#include "rpc/announcement.h"
#include "rpc/socket_owner.h"

namespace profctl::server {
namespace {

// Trying every port takes milliseconds of the job's CPU, so a worker that is polled does it only
// this often. In between it looks this far past the highest port in use, which is enough because a
// new agent takes the lowest free port.
constexpr int64_t kFullSearchNs = 1'000'000'000;
constexpr int kPortsPastHighest = 64;

Descriptor NewSocket() { return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)); }

Descriptor BindName(std::string_view ip, int port, std::string_view suffix) {
  Descriptor socket = NewSocket();
  shutdown(socket.fd(), SHUT_RD);  // Only the name matters, so nothing may queue up behind it.
  return rpc::CallWithName(bind, socket.fd(), ip, port, suffix) ? std::move(socket) : Descriptor();
}

std::string JobSuffix(std::string_view job) {
  return job.empty() ? absl::StrCat("/user", geteuid())
                     : absl::StrCat("/", static_cast<uint32_t>(absl::ComputeCrc32c(job)));
}

bool IsAnotherUsersPort(std::string_view ip, uint16_t port) {
  const absl::StatusOr<rpc::LocalListener> listener = rpc::FindLocalListener(std::string(ip), port);
  return listener.ok() && listener->user != geteuid();
}

}  // namespace

Siblings::Siblings(std::string ip, std::string_view job)
    : ip_(std::move(ip)), job_suffix_(JobSuffix(job)) {}

void Siblings::Announce(uint16_t port) {
  job_name_ = BindName(ip_, port, job_suffix_);  // First, so that nobody sees the port without it.
  port_name_ = BindName(ip_, port, "");
}

void Siblings::Withdraw() {
  port_name_ = Descriptor();
  job_name_ = Descriptor();
}

std::vector<Sibling> Siblings::List() {
  std::set<std::string_view> ips = {ip_, "0.0.0.0", "::"};
  // A sibling that was left on loopback by mistake should show as unreachable, not be overlooked.
  // Another user's there is a neighbour with the default settings, whatever its job is named.
  const std::set<std::string_view> reachable = ips;
  if (ips.size() == 2) ips.insert({"127.0.0.1", "::1"});
  const Descriptor probe = NewSocket();
  std::vector<Sibling> siblings;
  const int64_t now_ns = MonotonicNs();
  const bool full = now_ns >= next_full_search_ns_;
  if (full) {
    next_full_search_ns_ = now_ns + kFullSearchNs;
    highest_port_ = rpc::kFirstPort;
  }
  for (uint16_t port = rpc::kFirstPort; port <= rpc::kLastPort; ++port) {
    if (!full && port > highest_port_ + kPortsPastHighest) break;
    for (const std::string_view ip : ips) {
      if (!rpc::CallWithName(connect, probe.fd(), ip, port)) continue;
      siblings.push_back({port, rpc::CallWithName(connect, probe.fd(), ip, port, job_suffix_) &&
                                    (reachable.contains(ip) || !IsAnotherUsersPort(ip, port))});
      highest_port_ = std::max<int>(highest_port_, port);
      break;
    }
  }
  return siblings;
}

}  // namespace profctl::server
