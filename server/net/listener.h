// The listening socket. It is not gRPC's, which would neither try the next port nor close its
// sockets in a forked child. Thread-safe.

#ifndef PROFCTL_SERVER_NET_LISTENER_H_
#define PROFCTL_SERVER_NET_LISTENER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/net/socket.h"

namespace profctl::server {

class Listener {
 public:
  // With the default port, or none, takes the first free one in the agents' range. An address that
  // other hosts can reach is refused unless `allow_remote`.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(std::string_view address,
                                                        bool allow_remote);

  const SocketRef& socket() const { return socket_.ref(); }
  const std::string& ip() const { return ip_; }
  uint16_t port() const { return port_; }

  // Never waits. On failure, errno says why.
  Socket Accept(std::string& peer_ip) const;

 private:
  Listener(Socket socket, std::string ip, uint16_t port);

  Socket socket_;
  std::string ip_;
  uint16_t port_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_LISTENER_H_
