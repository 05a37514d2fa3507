// The thread that accepts connections and serves them. It opens and closes every descriptor of the
// server, and allocates nothing until its first client comes.

#ifndef PROFCTL_SERVER_NET_EVENT_LOOP_H_
#define PROFCTL_SERVER_NET_EVENT_LOOP_H_

#include <poll.h>

#include <atomic>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "agent/os/background_thread.h"
#include "base/mutex.h"
#include "server/grpc/dispatcher.h"
#include "server/net/clients.h"
#include "server/net/descriptor.h"
#include "server/net/listener.h"
#include "server/net/secrets.h"
#include "server/net/siblings.h"
#include "server/net/token_bucket.h"

namespace profctl::server {

class EventLoop {
 public:
  // `siblings` and `secrets` must outlive it.
  EventLoop(Listener listener, Siblings& siblings, Secrets& secrets, std::vector<Method> methods,
            bool own_user_only);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  // Lets running calls finish for a quarter of a second at most, and closes every connection.
  ~EventLoop();

  // Returns once it listens.
  absl::Status Start();

  uint16_t port() const { return listener_.address().port(); }

 private:
  int Open();
  void Run();
  bool RunOnce();
  void Accept(int64_t now_ns);

  Listener listener_;
  Siblings& siblings_;
  Secrets& secrets_;
  Descriptor wakeup_;  // An eventfd, for the threads of calls.
  Dispatcher dispatcher_;
  Clients clients_;
  std::vector<pollfd> polled_;  // One for each client, then the wakeup and the listener.
  bool can_allocate_ = false;
  TokenBucket accepts_{kAcceptRate};
  int64_t started_ns_ = 0;
  int64_t accept_again_ns_ = 0;

  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
  std::atomic<int64_t> end_ns_ = kNever;
  agent::BackgroundThread thread_;
  bool listening_ = false;  // Only the owner's thread uses it.
  Mutex mutex_;
  CondVar opened_;
  std::optional<int> open_error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_EVENT_LOOP_H_
