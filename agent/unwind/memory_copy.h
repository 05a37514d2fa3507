// Copies from addresses of this process that may not be mapped. Each function returns how many
// bytes it copied, and stops at the first page that is not there. They change errno.
// They need no library, so a Python extension can use them too.

#ifndef PROFCTL_AGENT_UNWIND_MEMORY_COPY_H_
#define PROFCTL_AGENT_UNWIND_MEMORY_COPY_H_

#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace profctl::agent {

inline constexpr size_t kCopyPageBytes = 4096;

// The kernel does the reading. A seccomp filter may forbid that, or kill for it.
inline size_t CopyByKernel(pid_t pid, uint64_t from, size_t size, char* to) {
  const iovec local{to, size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may be any number.
  const iovec remote{reinterpret_cast<void*>(from), size};
  return std::max<int64_t>(syscall(SYS_process_vm_readv, pid, &local, 1L, &remote, 1L, 0L), 0);
}

// Probes a page with rt_sigprocmask: the kernel reads the new mask before it rejects the invalid
// first argument.
inline bool IsReadable(uint64_t page) {
  return page != 0 && syscall(SYS_rt_sigprocmask, -1L, page, nullptr, sizeof(uint64_t)) != 0 &&
         errno == EINVAL;
}

// Faults if another thread unmaps a page between the test and the reading.
inline size_t CopyByHand(uint64_t from, size_t size, char* to) {
  size_t readable = 0;
  while (readable < size && IsReadable((from + readable) & ~(kCopyPageBytes - 1))) {
    readable += kCopyPageBytes - ((from + readable) % kCopyPageBytes);
  }
  size = std::min(size, readable);
  // This avoids memcpy, in which a sanitizer would object to the gaps between variables.
  size_t count = size;
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  return size;
}

// `file` is the process's `mem` in /proc.
inline size_t CopyByFile(int file, uint64_t from, size_t size, char* to) {
  return std::max<int64_t>(syscall(SYS_pread64, file, to, size, from), 0);
}

// Copies through the file or the kernel where it can, and by hand only otherwise.
struct MemoryCopier {
  size_t Copy(uint64_t from, size_t size, char* to) const {
    if (file >= 0) return CopyByFile(file, from, size, to);
    return by_kernel ? CopyByKernel(pid, from, size, to) : CopyByHand(from, size, to);
  }

  bool by_kernel = false;
  pid_t pid = 0;
  int file = -1;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_MEMORY_COPY_H_
