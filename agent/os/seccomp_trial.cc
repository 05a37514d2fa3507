#include "agent/os/seccomp_trial.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <vector>

namespace profctl::agent {
namespace {

// Runs in the job's address space, on a stack that sanitizers do not know.
[[gnu::no_sanitize("address", "thread")]] int MakeCall(void* number) {
  // If the call kills this child, it must run none of the job's handlers and leave no core dump. A
  // core limit of 1 also stops dumps to a pipe.
  const uint64_t all_signals = ~uint64_t{0};
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, nullptr, sizeof all_signals);
  const rlimit no_core{1, 1};
  syscall(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, nullptr);
  syscall(*static_cast<int*>(number), 0L, 0L, 0L, 0L, 0L, 0L);
  return 0;
}

}  // namespace

bool SurvivesSystemCall(int number) {
  if (prctl(PR_GET_SECCOMP) <= 0) return true;
  std::vector<char> stack(64 << 10);
  // With no exit signal there is no SIGCHLD, and the job's own wait() does not see the child.
  const pid_t child =
      clone(MakeCall, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | CLONE_FILES, &number);
  int status = 0;
  return child > 0 && waitpid(child, &status, __WCLONE) == child && WIFEXITED(status);
}

}  // namespace profctl::agent
