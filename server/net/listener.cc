#include "server/net/listener.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "rpc/address.h"
#include "server/net/limits.h"

namespace profctl::server {
namespace {

// A flood keeps the accept queue full, and a real client then waits a second in it.
constexpr int kBacklog = kAcceptRate.per_second;
// The receive buffer of each socket, pending ones too. By default a flood could fill megabytes.
constexpr int kReceiveBufferBytes = 64 << 10;

// An IPv4 or IPv6 address with a port.
struct SocketAddress {
  union {
    sockaddr_in6 v6{};
    sockaddr_in v4;
    sockaddr any;
  };

  bool is_v4() const { return any.sa_family == AF_INET; }
  socklen_t size() const { return is_v4() ? sizeof v4 : sizeof v6; }
  in_port_t& port() { return is_v4() ? v4.sin_port : v6.sin6_port; }

  bool IsLoopback() const {
    if (is_v4()) return ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr) ||
           (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr) && v6.sin6_addr.s6_addr[12] == IN_LOOPBACKNET);
  }

  std::string Ip() const {
    char text[INET6_ADDRSTRLEN] = "";
    const void* address = is_v4() ? static_cast<const void*>(&v4.sin_addr) : &v6.sin6_addr;
    inet_ntop(any.sa_family, address, text, sizeof text);
    return text;
  }
};

// Prefers IPv4, so that `localhost` means what the default does.
absl::StatusOr<SocketAddress> Resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot listen on ", host, ": ", gai_strerror(error)));
  }
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;
  SocketAddress local;
  std::memcpy(&local.v6, chosen->ai_addr, chosen->ai_addrlen);
  freeaddrinfo(found);
  return local;
}

void SetOption(const Socket& socket, int level, int option, int value) {
  setsockopt(socket.fd(), level, option, &value, sizeof value);
}

// Fills in the port that the kernel chose. On failure, errno says why.
Socket Listen(SocketAddress& local) {
  Socket listening(
      [&] { return socket(local.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!listening.ok()) return {};
  // Lets a restarted worker have its port back. Unlike SO_REUSEPORT, it lets nobody share it.
  SetOption(listening, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(listening, SOL_SOCKET, SO_RCVBUF, kReceiveBufferBytes);
  if (!local.is_v4()) SetOption(listening, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  socklen_t size = local.size();
  if (bind(listening.fd(), &local.any, size) != 0 || listen(listening.fd(), kBacklog) != 0 ||
      getsockname(listening.fd(), &local.any, &size) != 0) {
    return {};
  }
  return listening;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(std::string_view address,
                                                         bool allow_remote) {
  ASSIGN_OR_RETURN(const rpc::Address parsed, rpc::ParseAddress(address));
  ASSIGN_OR_RETURN(SocketAddress local, Resolve(parsed.host));
  if (!allow_remote && !local.IsLoopback()) {
    return absl::PermissionDeniedError(absl::StrCat(
        "refusing to listen on ", parsed.ToString(),
        ", where anyone on the network could profile this job: set PROFCTL_TOKEN or "
        "PROFCTL_TOKEN_FILE to require a token, PROFCTL_TLS_CA to require client certificates, or "
        "PROFCTL_INSECURE=1 to allow it with neither"));
  }
  const uint16_t first = parsed.port.value_or(rpc::kFirstPort);
  const uint16_t last = first == rpc::kFirstPort ? rpc::kLastPort : first;
  int error = EADDRINUSE;
  for (int port = first; port <= last && error == EADDRINUSE; ++port) {
    local.port() = htons(port);
    Socket listening = Listen(local);
    error = errno;
    if (listening.ok()) {
      return std::unique_ptr<Listener>(
          new Listener(std::move(listening), local.Ip(), ntohs(local.port())));
    }
  }
  if (error == EADDRINUSE && first != last) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot listen on ", parsed.host, ": ports ", first, " to ", last,
                     " are all taken; name another in PROFCTL_LISTEN"));
  }
  return absl::ErrnoToStatus(error, absl::StrCat("cannot listen on ", parsed.ToString()));
}

Listener::Listener(Socket socket, std::string ip, uint16_t port)
    : socket_(std::move(socket)), ip_(std::move(ip)), port_(port) {}

Socket Listener::Accept(std::string& peer_ip) const {
  SocketAddress peer;
  socklen_t size = sizeof peer.v6;
  Socket connection(
      [&] { return accept4(socket_.fd(), &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC); });
  if (!connection.ok()) return connection;
  SetOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, kUntakenDataMs);
  peer_ip = peer.Ip();
  return connection;
}

}  // namespace profctl::server
