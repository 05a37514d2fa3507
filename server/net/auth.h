// Where connections enter gRPC, and where each call is admitted or refused, whichever service it is
// for. A refused call costs no thread. Health checks are always admitted, since a scheduler's
// probes have neither a token nor TLS.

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

class Gate {
 public:
  // `vouch` gets the connection's number at each admitted call but a health check, on any thread.
  Gate(grpc::ServerBuilder& builder, const std::shared_ptr<const Secrets>& secrets,
       std::function<void(uint64_t)> vouch);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  // After the server's shutdown, and before its destruction.
  ~Gate();

  // While the server runs.
  void Take(uint64_t number, Standing standing, std::shared_ptr<Connection> connection);

 private:
  struct Doors;

  const std::unique_ptr<Doors> doors_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_AUTH_H_
