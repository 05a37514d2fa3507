// The thread that accepts connections, reads from them, and enforces server/net/limits.h. gRPC
// works only on what this gives it, so the rates bound the CPU time that any flood can take.
// Thread-safe.

#ifndef PROFCTL_SERVER_NET_EVENT_LOOP_H_
#define PROFCTL_SERVER_NET_EVENT_LOOP_H_

#include <poll.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "server/net/connection.h"
#include "server/net/listener.h"
#include "server/net/secrets.h"
#include "server/net/token_bucket.h"
#include "server/net/wakeup.h"

namespace profctl::server {

class EventLoop {
 public:
  // Receives each connection, with a unique number, once its AuthState is known.
  using OnConnection = std::function<void(uint64_t number, AuthState, std::shared_ptr<Connection>)>;

  EventLoop(std::unique_ptr<Listener> listener, std::shared_ptr<const Secrets> secrets);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  // Closes every connection.
  ~EventLoop();

  absl::Status Start(OnConnection on_connection);

  // Notes that a call on this connection has been admitted, which raises its limits.
  void MarkAuthenticated(uint64_t number);

  // Returns after the last call of `on_connection`.
  void StopAccepting();
  void CloseAllAfter(int64_t ns);

 private:
  struct Client {
    uint64_t number;
    std::string address;
    int64_t accepted_ns;
    std::shared_ptr<Connection> connection;
    bool over_limit;  // It is kept only briefly, to be told so and to check health.
    TokenBucket bucket{kAuthenticatedConnectionRate};
    int64_t anonymous_points = 0;
    size_t credited_bytes = 0;
    bool handed_over = false;
    bool authenticated = false;
    bool served = false;  // It was read from in this iteration.
  };

  bool RunOnce();
  void Wait(int64_t now_ns);
  void Promote(int64_t now_ns);
  void Serve(Client& client, const pollfd& polled, int64_t now_ns);
  void Receive(Client& client, int64_t now_ns);
  void Charge(Client& client, int64_t points, int64_t now_ns);
  bool IsThrottled(const Client& client, int64_t now_ns) const;
  void Accept(int64_t now_ns);
  bool MakeRoomFor(const std::string& address);

  const std::unique_ptr<Listener> listener_;
  const std::shared_ptr<const Secrets> secrets_;
  const std::shared_ptr<Wakeup> wakeup_;
  std::thread thread_;
  std::atomic<bool> accepting_ = true;
  std::atomic<int64_t> end_ns_ = std::numeric_limits<int64_t>::max();

  Mutex on_connection_mutex_;
  OnConnection on_connection_ ABSL_GUARDED_BY(on_connection_mutex_);
  Mutex authenticated_mutex_;
  std::vector<uint64_t> newly_authenticated_ ABSL_GUARDED_BY(authenticated_mutex_);

  // Only the loop's thread uses the rest.
  std::vector<Client> clients_;  // Those that were served longest ago come first.
  std::vector<pollfd> polled_;   // One for each client, then the listener and the wakeup.
  uint64_t accepted_ = 0;
  TokenBucket accepts_{kAcceptRate};
  int64_t accept_again_ns_ = 0;
  SharedTokenBucket anonymous_buckets_{kAllAnonymousRate, kAnonymousAddressRate};
  SharedTokenBucket authenticated_buckets_{kAllAuthenticatedRate, kAuthenticatedAddressRate};
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_EVENT_LOOP_H_
