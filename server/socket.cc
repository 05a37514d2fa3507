#include "server/socket.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "agent/mutex.h"

namespace profctl::server {
namespace {

// gRPC closes connections without telling us, and the job may then reuse the number. The inode
// shows whether a descriptor is still the socket that we opened.
struct Known {
  int fd;
  ino_t inode;
};

constinit agent::Mutex mutex;

std::vector<Known>& KnownSockets() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static absl::NoDestructor<std::vector<Known>> known;
  return *known;
}

std::optional<ino_t> SocketInode(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  return status.st_ino;
}

void BeforeFork() ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) { mutex.Lock(); }

void AfterForkInParent() ABSL_UNLOCK_FUNCTION(mutex) { mutex.Unlock(); }

void AfterForkInChild() ABSL_UNLOCK_FUNCTION(mutex) {
  for (const Known& known : KnownSockets()) {
    if (SocketInode(known.fd) == known.inode) close(known.fd);
  }
  KnownSockets().clear();
  mutex.Unlock();
}

}  // namespace

Socket::Socket(absl::FunctionRef<int()> open) {
  [[maybe_unused]] static const int kWatching =
      pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
  const agent::MutexLock lock(mutex);
  std::vector<Known>& sockets = KnownSockets();
  if (sockets.size() == sockets.capacity()) {
    std::erase_if(sockets, [](const Known& known) { return SocketInode(known.fd) != known.inode; });
    sockets.reserve((2 * sockets.size()) + 1);
  }
  fd_ = open();
  if (ok()) sockets.push_back({fd_, SocketInode(fd_).value_or(0)});
}

Socket::Socket(Socket&& other) noexcept : fd_(other.Release()) {}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(fd_, other.fd_);
  return *this;
}

Socket::~Socket() {
  const int error = errno;
  if (ok()) close(fd_);
  errno = error;
}

int Socket::Release() { return std::exchange(fd_, -1); }

}  // namespace profctl::server
