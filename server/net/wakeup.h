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

class Wakeup {
 public:
  // An eventfd has no inode of its own to tell whether the job has closed it, along with all its
  // other descriptors. So the socket `canary` is checked instead. It must outlive every call except
  // Notify.
  explicit Wakeup(SocketRef canary)
      : canary_(canary), fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

  int fd() const {
    const MutexLock lock(mutex_);
    return fd_;
  }

  // Marks the calling thread as the one that polls, so that its own Notify calls do nothing.
  void SetPollingThread() { polling_thread_ = std::this_thread::get_id(); }

  void Notify() const {
    if (polling_thread_ == std::this_thread::get_id()) return;
    const MutexLock lock(mutex_);
    if (fd_ >= 0 && canary_.IsOpen()) eventfd_write(fd_, 1);
  }

  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }

  void Close() {
    const MutexLock lock(mutex_);
    if (fd_ >= 0 && canary_.IsOpen()) close(fd_);
    fd_ = -1;
  }

 private:
  const SocketRef canary_;
  std::atomic<std::thread::id> polling_thread_;
  mutable Mutex mutex_;
  int fd_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_WAKEUP_H_
