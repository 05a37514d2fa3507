// The listening socket. One of the job's threads makes the listener, and the serving thread opens,
// uses and closes it.

#ifndef PROFCTL_SERVER_NET_LISTENER_H_
#define PROFCTL_SERVER_NET_LISTENER_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "rpc/address.h"
#include "server/net/descriptor.h"

namespace profctl::server {

// An IPv4 or IPv6 address with a port.
struct SocketAddress {
  union {
    sockaddr_in6 v6{};
    sockaddr_in v4;
    sockaddr any;
  };

  bool is_v4() const { return any.sa_family == AF_INET; }
  socklen_t size() const { return is_v4() ? sizeof v4 : sizeof v6; }
  uint16_t port() const { return ntohs(is_v4() ? v4.sin_port : v6.sin6_port); }
  void set_port(uint16_t port) { (is_v4() ? v4.sin_port : v6.sin6_port) = htons(port); }
  bool IsLoopback() const;
  std::string Ip() const;
};

class Listener {
 public:
  // An address that other hosts can reach is refused unless `allow_remote`.
  static absl::StatusOr<Listener> Make(std::string_view address, bool allow_remote);

  // With the default port, or none, takes the first free one in the agents' range. Returns 0 or an
  // error number, which Explain puts into words. It does not allocate.
  int Open();
  absl::Status Explain(int error) const;
  void Close() { socket_ = Descriptor(); }

  int fd() const { return socket_.fd(); }
  const SocketAddress& address() const { return local_; }

  // Never waits. On failure, errno says why.
  Descriptor Accept(SocketAddress& peer) const;

 private:
  Listener(rpc::Address given, SocketAddress local);

  uint16_t first_port() const { return given_.port.value_or(rpc::kFirstPort); }
  bool tries_range() const { return first_port() == rpc::kFirstPort; }

  rpc::Address given_;
  SocketAddress local_;
  Descriptor socket_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_LISTENER_H_
