#include "agent/threads/safe_copier.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "agent/os/seccomp_trial.h"

namespace profctl::agent {

SafeCopier::SafeCopier() {
  // The file comes first, because no filter kills for reading one. A process that is not dumpable
  // cannot open it.
  copier_.file = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
  if (copier_.file >= 0) return;
  // This thread's id, because the main thread has no memory once it has ended.
  copier_.pid = static_cast<pid_t>(syscall(SYS_gettid));
  char copied = 0;
  copier_.by_kernel = SurvivesSystemCall(SYS_process_vm_readv) &&
                      CopyByKernel(copier_.pid, reinterpret_cast<uint64_t>(this), 1, &copied) == 1;
}

void SafeCopier::Recheck() {
  copier_.by_kernel = copier_.by_kernel && SurvivesSystemCall(SYS_process_vm_readv);
}

SafeCopier::~SafeCopier() {
  if (copier_.file >= 0) close(copier_.file);
}

}  // namespace profctl::agent
