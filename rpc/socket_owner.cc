#include "rpc/socket_owner.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"

namespace profctl::rpc {
namespace {

// One end of a connection, in network byte order. An IPv4-mapped address counts as IPv4.
struct SocketEnd {
  bool ipv4 = false;
  std::array<uint32_t, 4> address{};
  uint16_t port = 0;

  bool operator==(const SocketEnd&) const = default;
};

// What the kernel's tables say about one socket.
struct SocketEntry {
  int state = 0;
  uid_t user = 0;
  uint64_t inode = 0;
};

constexpr uint32_t kLoopbackDevice = 1;

absl::Status NotThisHost() { return absl::OutOfRangeError("not an address of this host"); }

absl::Status NoSuchSocket() { return absl::NotFoundError("the kernel shows no such socket"); }

SocketEnd FromIpv6(const in6_addr& ip, uint16_t port) {
  SocketEnd end{.port = port};
  std::memcpy(end.address.data(), &ip, sizeof end.address);
  return IN6_IS_ADDR_V4MAPPED(&ip) ? SocketEnd{true, {end.address[3]}, port} : end;
}

// Linux takes a connection to the wildcard address as one to loopback.
absl::StatusOr<SocketEnd> ParseLoopback(const std::string& ip, uint16_t port) {
  const std::string text = absl::StrContains(ip, ':') ? ip.substr(0, ip.find('%')) : "::ffff:" + ip;
  if (in6_addr parsed{}; inet_pton(AF_INET6, text.c_str(), &parsed) == 1) {
    SocketEnd end = FromIpv6(IN6_IS_ADDR_UNSPECIFIED(&parsed) ? in6addr_loopback : parsed, port);
    if (end.ipv4 && end.address[0] == INADDR_ANY) end.address[0] = htonl(INADDR_LOOPBACK);
    if (end.ipv4 ? ntohl(end.address[0]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                 : end.address == FromIpv6(in6addr_loopback, 0).address) {
      return end;
    }
  }
  return absl::OutOfRangeError("not a loopback address");
}

std::optional<SocketEnd> FromName(const sockaddr* name) {
  if (name != nullptr && name->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(name);
    return SocketEnd{true, {v4->sin_addr.s_addr}, v4->sin_port};
  }
  if (name == nullptr || name->sa_family != AF_INET6) return std::nullopt;
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(name);
  return FromIpv6(v6->sin6_addr, v6->sin6_port);
}

// `ask` is getsockname or getpeername.
absl::StatusOr<SocketEnd> GetEnd(int fd, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* const name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (ask(fd, name, &size) != 0) return absl::ErrnoToStatus(errno, "the connection has ended");
  const std::optional<SocketEnd> end = FromName(name);
  if (!end) return absl::InvalidArgumentError("not a TCP connection");
  return *end;
}

// Fails with OutOfRange unless a socket can be bound to `ip`. That rules other hosts out cheaply,
// except where ip_nonlocal_bind is set.
absl::StatusOr<SocketEnd> ParseBindable(const std::string& ip) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(ip.c_str(), nullptr, &hints, &found) != 0) return NotThisHost();
  const absl::Cleanup freer = [found] { freeaddrinfo(found); };
  const int fd = socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) {
    return errno == EMFILE ? absl::ErrnoToStatus(errno, "cannot ask the kernel") : NotThisHost();
  }
  const absl::Cleanup closer = [fd] { close(fd); };
  const std::optional<SocketEnd> end = FromName(found->ai_addr);
  if (!end || bind(fd, found->ai_addr, found->ai_addrlen) != 0) return NotThisHost();
  return *end;
}

// The index of the device that has this address. Without netlink there is no list of devices, and
// any address is taken for the loopback device's.
absl::StatusOr<uint32_t> FindDevice(const SocketEnd& portless) {
  ifaddrs* devices = nullptr;
  if (getifaddrs(&devices) != 0) return kLoopbackDevice;
  const absl::Cleanup freer = [devices] { freeifaddrs(devices); };
  for (const ifaddrs* device = devices; device != nullptr; device = device->ifa_next) {
    if (FromName(device->ifa_addr) == portless) return if_nametoindex(device->ifa_name);
  }
  return NotThisHost();
}

struct DiagRequest {
  nlmsghdr header;
  inet_diag_req_v2 body;
};

// The attributes that follow the body are cut off.
struct DiagReply {
  nlmsghdr header;
  union {
    inet_diag_msg body;
    int error;
  };
};

// The kernel answers within send(). A reply of type 0 stands for none.
DiagReply Exchange(int fd, const DiagRequest& request) {
  DiagReply reply{};
  sockaddr_nl sender{};
  socklen_t sender_size = sizeof sender;
  const bool answered = send(fd, &request, sizeof request, 0) == sizeof request &&
                        recvfrom(fd, &reply, sizeof reply, MSG_DONTWAIT,
                                 reinterpret_cast<sockaddr*>(&sender), &sender_size) > 0;
  return answered && sender.nl_pid == 0 ? reply : DiagReply{};
}

// One lookup in a hash table. If there is no such connection, the answer is the listener that would
// take it. It finds sockets that are bound to `device` or to none. Fails with Unimplemented where
// the kernel or a sandbox does not offer this.
absl::StatusOr<SocketEntry> AskSockDiag(const SocketEnd& local, const SocketEnd& remote,
                                        uint32_t device) {
  const int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (fd < 0) {
    return errno == EMFILE ? absl::ErrnoToStatus(errno, "cannot ask the kernel")
                           : absl::UnimplementedError("no netlink");
  }
  const absl::Cleanup closer = [fd] { close(fd); };
  DiagRequest request{};
  request.header = {
      .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST};
  request.body.sdiag_family = local.ipv4 ? AF_INET : AF_INET6;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.id = {.idiag_sport = local.port,
                     .idiag_dport = remote.port,
                     .idiag_if = device,
                     .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  std::memcpy(request.body.id.idiag_src, local.address.data(), sizeof local.address);
  std::memcpy(request.body.id.idiag_dst, remote.address.data(), sizeof remote.address);
  if (const DiagReply reply = Exchange(fd, request);
      reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY) {
    return SocketEntry{reply.body.idiag_state, reply.body.idiag_uid, reply.body.idiag_inode};
  }
  // A kernel without tcp_diag gives the same error as for a missing socket. It also fails to list
  // the sockets that are in none of the states, which otherwise costs nothing.
  request.header.nlmsg_flags |= NLM_F_DUMP;
  const DiagReply listing = Exchange(fd, request);
  const bool offered = listing.header.nlmsg_type == NLMSG_DONE && listing.error == 0;
  return offered ? NoSuchSocket() : absl::UnimplementedError("no tcp_diag");
}

std::string TableText(const SocketEnd& end, bool ipv6_table) {
  const uint16_t port = ntohs(end.port);
  if (!ipv6_table) return absl::StrFormat("%08X:%04X", end.address[0], port);
  const std::array<uint32_t, 4> words =
      end.ipv4 ? std::array<uint32_t, 4>{0, 0, htonl(0xffff), end.address[0]} : end.address;
  return absl::StrFormat("%08X%08X%08X%08X:%04X", words[0], words[1], words[2], words[3], port);
}

// Walks every socket, so it is only for kernels and sandboxes without sock_diag.
absl::StatusOr<SocketEntry> SearchTable(const SocketEnd& local, const SocketEnd& remote,
                                        bool ipv6_table) {
  if (!ipv6_table && !local.ipv4) return NoSuchSocket();
  enum Column : uint8_t { kLocal = 1, kRemote = 2, kState = 3, kUser = 7, kInode = 9 };
  const std::string local_text = TableText(local, ipv6_table);
  const std::string remote_text = TableText(remote, ipv6_table);
  std::ifstream table(ipv6_table ? "/proc/net/tcp6" : "/proc/net/tcp");
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string_view> row = absl::StrSplit(line, ' ', absl::SkipEmpty());
    SocketEntry entry;
    if (row.size() > kInode && row[kLocal] == local_text && row[kRemote] == remote_text &&
        absl::SimpleHexAtoi(row[kState], &entry.state) &&
        absl::SimpleAtoi(row[kUser], &entry.user) && absl::SimpleAtoi(row[kInode], &entry.inode)) {
      return entry;
    }
  }
  return NoSuchSocket();
}

absl::StatusOr<SocketEntry> SearchTables(const SocketEnd& local, const SocketEnd& remote) {
  const absl::StatusOr<SocketEntry> entry = SearchTable(local, remote, /*ipv6_table=*/false);
  return entry.ok() ? entry : SearchTable(local, remote, /*ipv6_table=*/true);
}

// The kernel prefers a listener on the very address to one on a wildcard.
absl::StatusOr<SocketEntry> SearchTablesForListener(const SocketEnd& end) {
  const SocketEnd wildcard{.ipv4 = end.ipv4, .port = end.port};
  for (const SocketEnd& local : {end, wildcard, SocketEnd{.port = end.port}}) {
    if (auto entry = SearchTables(local, SocketEnd{}); entry.ok()) return entry;
  }
  return NoSuchSocket();
}

// A socket has no inode before it is accepted and after it is closed, and may then show as root's.
bool IsHeldConnection(const SocketEntry& entry) {
  return entry.inode != 0 && (entry.state == TCP_ESTABLISHED || entry.state == TCP_FIN_WAIT1 ||
                              entry.state == TCP_FIN_WAIT2 || entry.state == TCP_CLOSE_WAIT);
}

// The kernel shows one number for all users that this user namespace does not map.
bool StandsForUnmappedUsers(uid_t user) {
  constexpr uid_t kDefaultOverflowUser = 65534;
  uid_t overflow = 0;
  if (!(std::ifstream("/proc/sys/kernel/overflowuid") >> overflow)) overflow = kDefaultOverflowUser;
  if (user != overflow) return false;
  uid_t inside = 0;
  uid_t outside = 0;
  uint32_t count = 0;
  std::ifstream("/proc/thread-self/uid_map") >> inside >> outside >> count;
  return count != UINT32_MAX;
}

absl::StatusOr<LocalListener> FindListener(const SocketEnd& end, uint32_t device) {
  absl::StatusOr<SocketEntry> entry = AskSockDiag(end, SocketEnd{}, device);
  if (absl::IsUnimplemented(entry.status())) entry = SearchTablesForListener(end);
  RETURN_IF_ERROR(entry.status());
  if (entry->state != TCP_LISTEN || entry->inode == 0) return NoSuchSocket();
  return LocalListener{StandsForUnmappedUsers(entry->user) ? kUnmappedUser : entry->user,
                       entry->inode};
}

}  // namespace

absl::StatusOr<uid_t> PeerUser(int connected) {
  ASSIGN_OR_RETURN(const SocketEnd here, GetEnd(connected, getsockname));
  ASSIGN_OR_RETURN(const SocketEnd peer, GetEnd(connected, getpeername));
  absl::StatusOr<SocketEntry> entry = AskSockDiag(peer, here, kLoopbackDevice);
  if (absl::IsUnimplemented(entry.status())) entry = SearchTables(peer, here);
  RETURN_IF_ERROR(entry.status());
  if (!IsHeldConnection(*entry)) {
    return absl::NotFoundError("the kernel shows no process at the other end");
  }
  // Had the connection been reset meanwhile, another one could have taken its ports.
  RETURN_IF_ERROR(GetEnd(connected, getpeername).status());
  if (StandsForUnmappedUsers(entry->user)) {
    return absl::PermissionDeniedError("the other end's user is outside this user namespace");
  }
  return entry->user;
}

absl::StatusOr<uid_t> LoopbackPeerUser(const std::string& ip, uint16_t port) {
  ASSIGN_OR_RETURN(const SocketEnd peer, ParseLoopback(ip, htons(port)));
  const auto is_connected = [&peer](int fd) {
    return GetEnd(fd, getpeername).value_or(SocketEnd{}) == peer;
  };
  std::optional<uid_t> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/thread-self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    int fd = -1;
    if (!absl::SimpleAtoi(entry->path().filename().native(), &fd) || !is_connected(fd)) continue;
    ASSIGN_OR_RETURN(const uid_t user, PeerUser(fd));
    // The number may have been reused meanwhile, and two users may call two ports from one address.
    if (!is_connected(fd) || found.value_or(user) != user) return NoSuchSocket();
    found = user;
  }
  if (error || !found) return NoSuchSocket();
  return *found;
}

absl::StatusOr<LocalListener> FindLocalListener(const std::string& ip, uint16_t port) {
  if (const absl::StatusOr<SocketEnd> end = ParseLoopback(ip, htons(port)); end.ok()) {
    return FindListener(*end, kLoopbackDevice);
  }
  ASSIGN_OR_RETURN(SocketEnd end, ParseBindable(ip));
  ASSIGN_OR_RETURN(const uint32_t device, FindDevice(end));
  end.port = htons(port);
  const absl::StatusOr<LocalListener> listener = FindListener(end, device);
  return absl::IsNotFound(listener.status()) ? NotThisHost() : listener;
}

}  // namespace profctl::rpc
