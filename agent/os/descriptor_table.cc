#include "agent/os/descriptor_table.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/os/mapped_array.h"
#include "agent/os/proc_file.h"

namespace profctl::agent {
namespace {

// The low numbers stay taken, so that nothing which is written to standard error reaches a socket,
// and so that a preloaded library which follows the job's descriptors does not mistake ours for them.
constexpr rlim_t kUnusedNumbers = 256;
constexpr rlim_t kLeastLimit = 16;
// Linux's default for the most that a process can have.
constexpr rlim_t kMostDescriptors = 1 << 20;
constexpr size_t kCreatorStackBytes = 256 << 10;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_own_table = false;

// The calls are made directly, so that no preloaded library takes them for the job's.
void CloseCopies(rlim_t first, rlim_t end) {
  for (rlim_t fd = first; fd < end; ++fd) {
#ifdef __SANITIZE_ADDRESS__
    if (fd == STDERR_FILENO) continue;  // For its reports.
#endif
    syscall(SYS_close, fd);
  }
}

// Reading the placeholders gives nothing, and writing them fails.
void TakeLowNumbers(rlim_t count) {
  int ends[2];
  if (syscall(SYS_pipe2, ends, 0) != 0) return;
  syscall(SYS_close, ends[1]);
  for (rlim_t taken = 1; taken < count; ++taken) syscall(SYS_fcntl, ends[0], F_DUPFD, 0);
}

// The answer needs the loader's lock, which a thread that starts inside dlopen cannot get.
[[gnu::constructor(101)]] void AskAtLoad() { MayLeaveJobsTable(); }

}  // namespace

bool MayLeaveJobsTable() {
  static const bool kMay = [] {
    const bool sanitized = dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr;
    dlerror();  // NOLINT(concurrency-mt-unsafe): clears this thread's own.
    return !sanitized;
  }();
  return kMay;
}

// A seccomp filter may refuse unshare, as Docker's does, or kill for it, but any that allows threads
// allows clone. pthread_create cannot leave out CLONE_FILES, so a
// short-lived task that has a copy of the table calls it. That task borrows this thread's
// thread-local data while this thread is suspended, as the child of posix_spawn does. It is not
// used without a filter, because Valgrind and QEMU do not know such a task.
int CreateForOwnTable(absl::FunctionRef<void()> create, bool& has_copy) {
  has_copy = prctl(PR_GET_SECCOMP) > 0;
  if (!has_copy) {
    create();
    return 0;
  }
  const MappedArray<char> stack(kCreatorStackBytes);
  if (!stack.ok()) return ENOMEM;
  const auto run = [](void* function) {
    (*static_cast<absl::FunctionRef<void()>*>(function))();
    return 0;
  };
  constexpr int kFlags =
      CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_VFORK;
  return clone(run, &stack[0] + kCreatorStackBytes, kFlags, &create) < 0 ? errno : 0;
}

// Closing the copies leaves the job's record locks alone, since those belong to its table.
int LeaveJobsTable(bool has_copy) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < kLeastLimit) return EMFILE;
  if (!has_copy && unshare(CLONE_FILES) != 0) return errno;
  const rlim_t low = std::min(kUnusedNumbers, limit.rlim_cur / 4);
  // Two more, to read the table's size with.
  CloseCopies(0, low + 2);
  TakeLowNumbers(low);
  char status[1024];
  CloseCopies(low + 2, NumberAfter(ReadProcFile("/proc/thread-self/status", status), "FDSize:")
                           .value_or(std::min(limit.rlim_max, kMostDescriptors)));
  return 0;
}

bool HasOwnTable() { return has_own_table; }

void NoteOwnTable() { has_own_table = true; }

}  // namespace profctl::agent
