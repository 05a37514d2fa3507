#include "server/grpc/dispatcher.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "server/grpc/limits.h"

namespace profctl::server {

Dispatcher::Dispatcher(std::vector<Method> methods, std::function<void()> wake)
    : methods_(std::move(methods)), wake_(std::move(wake)) {}

const Method* Dispatcher::Find(std::string_view path) const {
  const auto found = std::ranges::find(methods_, path, &Method::path);
  return found != methods_.end() ? &*found : nullptr;
}

std::shared_ptr<Reply> Dispatcher::MakeReply(const Method& method,
                                             std::optional<int64_t> deadline_ns) const {
  return std::make_shared<Reply>(deadline_ns,
                                 method.kind == Method::Kind::kBlocking ? wake_ : nullptr);
}

void Dispatcher::Dispatch(const Method& method, const std::string& request,
                          const std::shared_ptr<Reply>& reply) {
  absl::Status status = method.kind == Method::Kind::kBlocking ? StartThread(method, request, reply)
                                                               : Handle(method, request, *reply);
  if (!status.ok() && method.if_no_thread) method.if_no_thread(request);
  if (!status.ok() || method.kind == Method::Kind::kUnary) reply->Finish(std::move(status));
}

absl::Status Dispatcher::StartThread(const Method& method, std::string request,
                                     std::shared_ptr<Reply> reply) {
  JoinFinished();
  if (running_.size() >= kMaxCallThreads) {
    return absl::ResourceExhaustedError("it is at its limit of calls");
  }
  std::list<Running> added(1);
  auto run = [&method, request = std::move(request), reply = std::move(reply),
              &finished = added.front().finished] {
    absl::Status status = Handle(method, request, *reply);
    finished = true;
    reply->Finish(std::move(status));
  };
  ASSIGN_OR_RETURN(agent::BackgroundThread thread,
                   agent::StartBackgroundThread("profctl-call", std::move(run)));
  added.front().thread = std::move(thread);
  running_.splice(running_.end(), added);
  return absl::OkStatus();
}

void Dispatcher::JoinFinished() {
  running_.remove_if([](Running& call) {
    const bool finished = call.finished;
    if (finished) call.thread.Join();
    return finished;
  });
}

void Dispatcher::JoinAll() {
  for (Running& call : running_) call.thread.Join();
  running_.clear();
}

}  // namespace profctl::server
