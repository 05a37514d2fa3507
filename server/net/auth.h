// Hands connections to gRPC, and admits or refuses each call, whichever service it is for. A
// refused call costs no thread. Health checks are always admitted, since a scheduler's probes have
// neither a token nor TLS.

#ifndef PROFCTL_SERVER_NET_AUTH_H_
#define PROFCTL_SERVER_NET_AUTH_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "server/net/connection.h"
#include "server/net/secrets.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace profctl::server {

class Authenticator {
 public:
  // `on_authenticated` gets the connection's number at each admitted call other than a health
  // check, on any thread.
  Authenticator(grpc::ServerBuilder& builder, const std::shared_ptr<const Secrets>& secrets,
                std::function<void(uint64_t)> on_authenticated);
  Authenticator(const Authenticator&) = delete;
  Authenticator& operator=(const Authenticator&) = delete;
  // Destroy it after the server's shutdown, and before the server's destruction.
  ~Authenticator();

  // Hands a connection to gRPC. Call it only while the server runs.
  void AddConnection(uint64_t number, AuthState auth_state, std::shared_ptr<Connection> connection);

 private:
  struct Listeners;

  const std::unique_ptr<Listeners> listeners_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_AUTH_H_
