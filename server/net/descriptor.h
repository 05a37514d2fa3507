// An open descriptor. It belongs to the table of the thread that opened it (see
// agent/os/descriptor_table.h), so only a thread that shares that table may use or destroy it.

#ifndef PROFCTL_SERVER_NET_DESCRIPTOR_H_
#define PROFCTL_SERVER_NET_DESCRIPTOR_H_

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace profctl::server {

class Descriptor {
 public:
  Descriptor() = default;
  // Takes what a system call returned. If that is -1, it is not ok().
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  // Leaves errno as it was.
  ~Descriptor() {
    const int error = errno;
    if (ok()) close(fd_);
    errno = error;
  }

  bool ok() const { return fd_ >= 0; }
  int fd() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_DESCRIPTOR_H_
