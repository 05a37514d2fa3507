// One client's socket, between gRPC and the thread that polls it. That thread reads, so that it
// decides how much gRPC is given to do. A write goes out on the writer's own thread while there is
// room.
//
// Read, Write and Abandon are thread-safe, and the rest is for the polling thread. Every Done runs
// there.

#ifndef PROFCTL_SERVER_NET_CONNECTION_H_
#define PROFCTL_SERVER_NET_CONNECTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "base/mutex.h"
#include "server/net/frame_meter.h"
#include "server/net/socket.h"
#include "server/net/tls_session.h"
#include "server/net/wakeup.h"

namespace profctl::server {

class Connection {
 public:
  using Done = absl::AnyInvocable<void(bool ok)>;
  using Sink = absl::AnyInvocable<void(std::string_view)>;
  // Returns the next bytes, at most as many as its argument, and none at the end.
  using Source = absl::AnyInvocable<std::string_view(size_t)>;
  // Only with kLater is `done` moved from, and called later.
  enum class Outcome : uint8_t { kNow, kLater, kClosed };

  struct Wants {
    bool input = false;
    bool has_input = false;  // Some received bytes have not been delivered.
    bool room = false;
    bool closing = false;
  };

  // `tls` is null where the worker has none.
  Connection(Socket socket, std::shared_ptr<SSL_CTX> tls, std::shared_ptr<const Wakeup> wakeup);

  // At most one read and one write may be pending.
  Outcome Read(Sink sink, Done& done);
  Outcome Write(Source source, Done& done);
  void Abandon();

  int fd() const { return fd_; }
  Wants wants() const;
  // Unknown until the first plain-text byte has come, or the TLS handshake is over.
  std::optional<AuthState> auth_state() const { return auth_state_; }
  size_t received_bytes() const { return received_bytes_; }
  size_t sent_bytes() const;

  // Receives once, and gives a few frames to the read that waits. Returns their cost in points.
  int64_t Receive();
  void Send();
  // Closes the socket. If `limit` is set, it first tells the client that it exceeded that limit, as
  // far as it can without waiting.
  void Close(std::string_view limit = {});
  bool closed() const { return fd_ < 0; }

 private:
  int64_t Fill() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t Deliver();
  void Queue(std::string_view plain) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether everything has gone out.
  bool Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<SSL_CTX> context_;
  const std::shared_ptr<const Wakeup> wakeup_;
  int fd_;
  std::optional<AuthState> auth_state_;
  std::string input_;
  FrameMeter meter_;
  size_t received_bytes_ = 0;

  mutable Mutex mutex_;
  Socket socket_ ABSL_GUARDED_BY(mutex_);
  std::optional<TlsSession> tls_ ABSL_GUARDED_BY(mutex_);
  bool over_ ABSL_GUARDED_BY(mutex_) = false;
  std::string output_ ABSL_GUARDED_BY(mutex_);
  size_t sent_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_written_ ABSL_GUARDED_BY(mutex_) = false;
  Sink sink_ ABSL_GUARDED_BY(mutex_);
  Done read_done_ ABSL_GUARDED_BY(mutex_);
  Source source_ ABSL_GUARDED_BY(mutex_);
  Done write_done_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_CONNECTION_H_
