#include "agent/threads/safe_copier.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "agent/os/seccomp_trial.h"

namespace profctl::agent {

SafeCopier::SafeCopier() {
  // This thread's id, because the main thread has no memory once it has ended.
  copier_.pid = static_cast<pid_t>(syscall(SYS_gettid));
  char copied = 0;
  copier_.by_kernel = SurvivesSystemCall(SYS_process_vm_readv) &&
                      CopyByKernel(copier_.pid, reinterpret_cast<uint64_t>(this), 1, &copied) == 1;
  if (!copier_.by_kernel) copier_.file = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
}

SafeCopier::~SafeCopier() {
  if (copier_.file >= 0) close(copier_.file);
}

}  // namespace profctl::agent
