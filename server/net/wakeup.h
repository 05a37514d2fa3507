// Wakes the thread that polls the connections. Thread-safe.

#ifndef PROFCTL_SERVER_NET_WAKEUP_H_
#define PROFCTL_SERVER_NET_WAKEUP_H_

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "base/mutex.h"
#include "server/net/socket.h"

namespace profctl::server {

class Doorbell {
 public:
  // An eventfd has no inode of its own to tell whether the job has closed it, along with all its
  // other descriptors. So `witness`, which must outlive any use but Ring, stands in.
  explicit Doorbell(SocketRef witness)
      : witness_(witness), fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

  int fd() const {
    const MutexLock lock(mutex_);
    return fd_;
  }

  // The calling thread is the one that polls, and needs no waking by itself.
  void Attend() { attendant_ = std::this_thread::get_id(); }

  void Ring() const {
    if (attendant_ == std::this_thread::get_id()) return;
    const MutexLock lock(mutex_);
    if (fd_ >= 0 && witness_.IsOpen()) eventfd_write(fd_, 1);
  }

  void Quiet() const {
    eventfd_t rings = 0;
    eventfd_read(fd(), &rings);
  }

  void Close() {
    const MutexLock lock(mutex_);
    if (fd_ >= 0 && witness_.IsOpen()) close(fd_);
    fd_ = -1;
  }

 private:
  const SocketRef witness_;
  std::atomic<std::thread::id> attendant_;
  mutable Mutex mutex_;
  int fd_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_WAKEUP_H_
