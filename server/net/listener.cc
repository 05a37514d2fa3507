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
#include "server/grpc/limits.h"

namespace profctl::server {
namespace {

// A flood keeps the accept queue full, and a real client then waits a second in it.
constexpr int kBacklog = kAcceptRate.per_second;
// The receive buffer of each socket, pending ones too. By default a flood could fill megabytes.
constexpr int kReceiveBufferBytes = 64 << 10;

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

Descriptor NewStreamSocket(const SocketAddress& address) {
  return Descriptor(socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void SetOption(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.fd(), level, option, &value, sizeof value);
}

// Fills in the port that the kernel chose. On failure, errno says why.
Descriptor Listen(SocketAddress& local) {
  Descriptor listening = NewStreamSocket(local);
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

bool SocketAddress::IsLoopback() const {
  if (is_v4()) return ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr) ||
         (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr) && v6.sin6_addr.s6_addr[12] == IN_LOOPBACKNET);
}

std::string SocketAddress::Ip() const {
  char text[INET6_ADDRSTRLEN] = "";
  const void* address = is_v4() ? static_cast<const void*>(&v4.sin_addr) : &v6.sin6_addr;
  inet_ntop(any.sa_family, address, text, sizeof text);
  return text;
}

absl::StatusOr<Listener> Listener::Make(std::string_view address, bool allow_remote) {
  ASSIGN_OR_RETURN(const rpc::Address parsed, rpc::ParseAddress(address));
  ASSIGN_OR_RETURN(const SocketAddress local, Resolve(parsed.host));
  if (!allow_remote && !local.IsLoopback()) {
    return absl::PermissionDeniedError(absl::StrCat(
        "refusing to listen on ", parsed.ToString(),
        ", where anyone on the network could profile this job: set PROFCTL_TOKEN or "
        "PROFCTL_TOKEN_FILE to require a token, PROFCTL_TLS_CA to require client certificates, or "
        "PROFCTL_INSECURE=1 to allow it with neither"));
  }
  return Listener(parsed, local);
}

Listener::Listener(rpc::Address given, SocketAddress local)
    : given_(std::move(given)), local_(local) {}

int Listener::Open() {
  const int last = tries_range() ? rpc::kLastPort : first_port();
  for (int port = first_port(); port <= last; ++port) {
    local_.set_port(port);
    socket_ = Listen(local_);
    if (socket_.ok()) return 0;
    if (errno != EADDRINUSE) break;
  }
  return errno;
}

absl::Status Listener::Explain(int error) const {
  if (error == EADDRINUSE && tries_range()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot listen on ", given_.host, ": ports ", rpc::kFirstPort, " to ",
                     rpc::kLastPort, " are all taken; name another in PROFCTL_LISTEN"));
  }
  return absl::ErrnoToStatus(error, absl::StrCat("cannot listen on ", given_.ToString()));
}

Descriptor Listener::Accept(SocketAddress& peer) const {
  socklen_t size = sizeof peer.v6;
  Descriptor connection(accept4(fd(), &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection.ok()) return connection;
  SetOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, kUntakenDataMs);
  return connection;
}

}  // namespace profctl::server
