#include "server/net/socket.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "base/mutex.h"

namespace profctl::server {
namespace {

constinit Mutex mutex;

std::vector<SocketRef>& KnownSockets() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static absl::NoDestructor<std::vector<SocketRef>> known;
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
  for (const SocketRef& known : KnownSockets()) {
    if (known.IsOpen()) close(known.fd);
  }
  KnownSockets().clear();
  mutex.Unlock();
}

}  // namespace

bool SocketRef::IsOpen() const { return SocketInode(fd) == inode; }

void SocketRef::Shutdown() const {
  if (!IsOpen()) return;
  // Shut down a duplicate, which cannot become another socket between the check and the call.
  const Socket copy([this] { return fcntl(fd, F_DUPFD_CLOEXEC, 0); });
  if (!copy.ok() || SocketInode(copy.fd()) == inode)
    shutdown(copy.ok() ? copy.fd() : fd, SHUT_RDWR);
}

Socket::Socket(absl::FunctionRef<int()> open) {
  [[maybe_unused]] static const int kWatching =
      pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
  const MutexLock lock(mutex);
  std::vector<SocketRef>& sockets = KnownSockets();
  if (sockets.size() == sockets.capacity()) {
    std::erase_if(sockets, [](const SocketRef& known) { return !known.IsOpen(); });
    sockets.reserve((2 * sockets.size()) + 1);
  }
  ref_.fd = open();
  if (!ok()) return;
  ref_.inode = SocketInode(fd()).value_or(0);
  sockets.push_back(ref_);
}

Socket::Socket(Socket&& other) noexcept : ref_(std::exchange(other.ref_, {})) {}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(ref_, other.ref_);
  return *this;
}

Socket::~Socket() {
  const int error = errno;
  // A job that closed all descriptors may have opened another with this number.
  if (ok() && ref_.IsOpen()) close(fd());
  errno = error;
}

}  // namespace profctl::server
