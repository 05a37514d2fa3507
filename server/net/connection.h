// One client's socket, with the TLS and the gRPC session on top of it. Not thread-safe.

#ifndef PROFCTL_SERVER_NET_CONNECTION_H_
#define PROFCTL_SERVER_NET_CONNECTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/grpc/session.h"
#include "server/net/descriptor.h"
#include "server/net/secrets.h"
#include "server/net/tls_session.h"

namespace profctl::server {

class Connection {
 public:
  // Unless `refusal` is OK, every call but a health check gets it.
  Connection(Descriptor socket, Dispatcher& dispatcher, const Secrets& secrets,
             absl::Status refusal);

  int fd() const { return socket_.fd(); }
  bool closed() const { return !socket_.ok(); }
  // Some received bytes have not been handled.
  bool has_input() const { return !input_.empty(); }
  bool wants_room() const { return wants_room_; }
  bool has_calls() const { return session_.has_calls(); }
  // A call other than a health check has been admitted.
  bool authenticated() const { return authenticated_; }
  size_t received_bytes() const { return received_bytes_; }
  size_t sent_bytes() const { return sent_bytes_; }

  // Receives once, and handles a few frames. Returns their cost in points.
  int64_t Receive(int64_t now_ns);
  // Sends some of what the calls have written, without waiting.
  void Send();
  // Pings or closes a connection that has been silent for too long.
  void CheckTimes(int64_t now_ns);
  // If `limit` is set, it first tells the client that it exceeded that limit, as far as it can
  // without waiting.
  void Close(std::string_view limit = {});
  // Closes the socket without a word, which needs no memory.
  void Abort() { socket_ = Descriptor(); }

 private:
  absl::Status Admit(std::string_view path, std::string_view authorization);
  int64_t Fill(int64_t now_ns);
  bool CanCarryFrames() const { return tls_ ? tls_->established() : is_plain_; }
  // Whether all of `output_` has gone out.
  bool Flush();

  Descriptor socket_;
  const Secrets& secrets_;
  const std::shared_ptr<SSL_CTX> context_;  // Null where the worker has no TLS.
  const absl::Status refusal_;
  std::optional<TlsSession> tls_;
  Session session_;
  bool is_plain_ = false;
  bool authenticated_ = false;
  bool may_stop_ = false;  // It has begun a capture, and has not asked to stop it.
  bool wants_room_ = false;
  bool pinged_ = false;
  std::string input_;   // Decrypted.
  std::string output_;  // Encrypted.
  size_t received_bytes_ = 0;
  size_t sent_bytes_ = 0;
  const int64_t accepted_ns_;
  int64_t received_ns_;
  int64_t called_ns_;  // When it last had a call.
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_CONNECTION_H_
