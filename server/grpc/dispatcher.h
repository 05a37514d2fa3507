// A server's methods, and the threads on which its blocking calls run. There is no pool, so an idle
// server has none. Not thread-safe.

#ifndef PROFCTL_SERVER_GRPC_DISPATCHER_H_
#define PROFCTL_SERVER_GRPC_DISPATCHER_H_

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "agent/os/background_thread.h"
#include "server/grpc/method.h"
#include "server/grpc/reply.h"

namespace profctl::server {

class Dispatcher {
 public:
  // `wake` has the serving thread look at its sessions again, and is called on calls' threads.
  Dispatcher(std::vector<Method> methods, std::function<void()> wake);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher() { JoinAll(); }

  // Null for an unknown path.
  const Method* Find(std::string_view path) const;

  std::shared_ptr<Reply> MakeReply(const Method& method, std::optional<int64_t> deadline_ns) const;

  // Gives the method a request, and finishes `reply` if that ends the call.
  void Dispatch(const Method& method, const std::string& request,
                const std::shared_ptr<Reply>& reply);

  void JoinFinished();
  // Every session must have been destroyed, which cancels its calls.
  void JoinAll();

 private:
  struct Running {
    agent::BackgroundThread thread;
    std::atomic<bool> finished = false;
  };

  absl::Status StartThread(const Method& method, std::string request, std::shared_ptr<Reply> reply);

  const std::vector<Method> methods_;
  const std::function<void()> wake_;
  std::list<Running> running_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_GRPC_DISPATCHER_H_
