#include "rpc/announcement.h"

#include <sys/un.h>
#include <unistd.h>

#include <cstddef>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"

namespace profctl::rpc {

bool CallWithName(int (*call)(int, const sockaddr*, socklen_t), int fd, std::string_view ip,
                  int port, std::string_view suffix) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const int size = absl::SNPrintF(address.sun_path + 1, sizeof address.sun_path - 1,
                                  "profctl/%s/%d%s", ip, port, suffix);
  return call(fd, reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size) == 0;
}

bool IsAnnounced(std::string_view ip, int port) {
  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return false;
  const absl::Cleanup closer = [fd] { close(fd); };
  const auto at = [&](std::string_view bound) { return CallWithName(connect, fd, bound, port); };
  return at(ip) || at("0.0.0.0") || at("::");
}

}  // namespace profctl::rpc
