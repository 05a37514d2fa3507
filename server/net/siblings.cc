#include "server/net/siblings.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <set>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "rpc/address.h"

namespace profctl::server {
namespace {

std::string PortName(std::string_view ip, int port) {
  return absl::StrCat("profctl/", ip, "/", port);
}

Socket NewSocket() {
  return Socket([] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
}

// `call` is bind or connect.
bool CallWithName(int (*call)(int, const sockaddr*, socklen_t), const Socket& socket,
                  std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket.fd(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size) == 0;
}

Socket Announce(std::string_view name) {
  Socket socket = NewSocket();
  shutdown(socket.fd(), SHUT_RD);  // Only the name matters, so nothing may queue up behind it.
  return CallWithName(bind, socket, name) ? std::move(socket) : Socket();
}

}  // namespace

Siblings::Siblings(std::string ip, uint16_t port, std::string_view job)
    : ip_(std::move(ip)),
      job_suffix_(absl::StrCat("/", static_cast<uint32_t>(absl::ComputeCrc32c(job)))),
      job_name_(Announce(PortName(ip_, port) + job_suffix_)),
      port_name_(Announce(PortName(ip_, port))) {}

std::vector<Sibling> Siblings::List() const {
  std::set<std::string_view> ips = {ip_, "0.0.0.0", "::"};
  // A sibling that was left on loopback by mistake should show as unreachable, not be overlooked.
  if (ips.size() == 2) ips.insert({"127.0.0.1", "::1"});
  const Socket probe = NewSocket();
  std::vector<Sibling> siblings;
  for (uint16_t port = rpc::kFirstPort; port <= rpc::kLastPort; ++port) {
    for (const std::string_view ip : ips) {
      const std::string name = PortName(ip, port);
      if (!CallWithName(connect, probe, name)) continue;
      siblings.push_back({port, CallWithName(connect, probe, name + job_suffix_)});
      break;
    }
  }
  return siblings;
}

}  // namespace profctl::server
