// The listening socket and the thread that accepts on it. gRPC gets only the connections, because
// it would neither try the next port nor close its sockets in a forked child.

#ifndef PROFCTL_SERVER_LISTENER_H_
#define PROFCTL_SERVER_LISTENER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "server/socket.h"

namespace profctl::server {

class Listener {
 public:
  // With the default port, or none, takes the first free one in the agents' range. An address that
  // other hosts can reach is refused unless `allow_remote`.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(std::string_view address,
                                                        bool allow_remote);

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  // Returns after the last call of `take`.
  ~Listener();

  const std::string& ip() const { return ip_; }
  uint16_t port() const { return port_; }

  // Passes each connection to `take`, on a thread of its own.
  absl::Status Accept(std::function<void(Socket)> take);

 private:
  Listener(Socket socket, std::string ip, uint16_t port);
  void AcceptAll(const std::function<void(Socket)>& take) const;

  Socket socket_;
  std::string ip_;
  uint16_t port_;
  std::thread thread_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_LISTENER_H_
