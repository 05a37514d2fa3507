#include "server/listener.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/background_thread.h"
#include "rpc/address.h"

namespace profctl::server {
namespace {

// A client that takes no data for this long is dropped. gRPC's keepalive cannot notice one, since
// its ping waits behind that data.
constexpr int kUntakenDataMs = 30'000;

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
  if (!local.is_v4()) SetOption(listening, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  socklen_t size = local.size();
  if (bind(listening.fd(), &local.any, size) != 0 || listen(listening.fd(), SOMAXCONN) != 0 ||
      getsockname(listening.fd(), &local.any, &size) != 0) {
    return {};
  }
  return listening;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(std::string_view address,
                                                         bool allow_remote) {
  const absl::StatusOr<rpc::Address> parsed = rpc::ParseAddress(address);
  if (!parsed.ok()) return parsed.status();
  absl::StatusOr<SocketAddress> local = Resolve(parsed->host);
  if (!local.ok()) return local.status();
  if (!allow_remote && !local->IsLoopback()) {
    return absl::PermissionDeniedError(absl::StrCat(
        "refusing to listen on ", parsed->ToString(),
        ", where anyone on the network could profile this job: set PROFCTL_TOKEN or "
        "PROFCTL_TOKEN_FILE to require a token, or PROFCTL_INSECURE=1 to allow it without one"));
  }
  const uint16_t first = parsed->port.value_or(rpc::kFirstPort);
  const uint16_t last = first == rpc::kFirstPort ? rpc::kLastPort : first;
  int error = EADDRINUSE;
  for (int port = first; port <= last && error == EADDRINUSE; ++port) {
    local->port() = htons(port);
    Socket socket = Listen(*local);
    error = errno;
    if (socket.ok()) {
      return std::unique_ptr<Listener>(
          new Listener(std::move(socket), local->Ip(), ntohs(local->port())));
    }
  }
  if (error == EADDRINUSE && first != last) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot listen on ", parsed->host, ": ports ", first, " to ", last,
                     " are all taken; name another in PROFCTL_LISTEN"));
  }
  return absl::ErrnoToStatus(error, absl::StrCat("cannot listen on ", parsed->ToString()));
}

Listener::Listener(Socket socket, std::string ip, uint16_t port)
    : socket_(std::move(socket)), ip_(std::move(ip)), port_(port) {}

Listener::~Listener() {
  socket_.ref().BreakOff();  // Wakes the thread, whose accept then fails with EINVAL.
  if (thread_.joinable()) thread_.join();
}

absl::Status Listener::Accept(std::function<void(Socket)> take) {
  absl::StatusOr<std::thread> thread = agent::StartBackgroundThread(
      "profctl-accept", [this, take = std::move(take)] { AcceptAll(take); });
  if (!thread.ok()) return thread.status();
  thread_ = *std::move(thread);
  return absl::OkStatus();
}

void Listener::AcceptAll(const std::function<void(Socket)>& take) const {
  for (;;) {
    pollfd waiting{.fd = socket_.fd(), .events = POLLIN};
    // Nothing would wake a wait on a descriptor that the job has closed.
    const int ready = poll(&waiting, 1, /*timeout=*/500);
    if (!socket_.ref().IsOpen()) return;
    if (ready == 0) continue;
    int error = ENOMEM;
    try {
      Socket connection(
          [this] { return accept4(socket_.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
      error = errno;
      if (connection.ok()) {
        SetOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
        SetOption(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, kUntakenDataMs);
        take(std::move(connection));
        continue;
      }
    } catch (const std::bad_alloc&) {
      error = ENOMEM;
    }
    if (error == EINVAL || (waiting.revents & POLLHUP) != 0) return;
    // Out of descriptors or memory: the connection stays pending, and polling would spin.
    if (error != EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace profctl::server
