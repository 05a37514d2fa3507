#include "agent/run/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace profctl::profile {

LowDescriptorsHeld::LowDescriptorsHeld() {
  constexpr rlim_t kLow = 256;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto low = static_cast<int>(std::min(kLow, limit.rlim_cur / 2));
  for (int fd = 0; fd < low; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) held_.push_back(open("/", O_PATH | O_CLOEXEC));
  }
}

LowDescriptorsHeld::~LowDescriptorsHeld() {
  for (const int fd : held_) close(fd);
}

// It is a pipe, because no other file shares a pipe's inode.
void CanaryDescriptor::Open() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  close(ends[1]);
  struct stat made{};
  fstat(ends[0], &made);
  fd_ = ends[0];
  device_ = made.st_dev;
  inode_ = made.st_ino;
}

bool CanaryDescriptor::WasClosed() const {
  struct stat found{};
  return fd_ >= 0 && (fstat(fd_, &found) != 0 || found.st_dev != device_ || found.st_ino != inode_);
}

}  // namespace profctl::profile
