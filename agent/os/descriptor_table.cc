#include "agent/os/descriptor_table.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <string_view>

#include "agent/os/credentials.h"
#include "agent/os/mapped_array.h"
#include "agent/os/proc_file.h"

namespace profctl::agent {
namespace {

// These numbers stay taken, so that nothing which is written to standard error reaches a socket.
constexpr rlim_t kStandardStreams = 3;
// A preloaded library that follows the job's descriptors must not mistake ours for them, so more
// stay taken where there is one. That leaves none for a job that lowers its limit this far.
constexpr rlim_t kNumbersLeftToInterposer = 256;
constexpr rlim_t kLeastLimit = 16;
// Linux's default for the most that a process can have.
constexpr rlim_t kMostDescriptors = 1 << 20;
constexpr size_t kCreatorStackBytes = 256 << 10;
// Linux 5.9 has these, and the toolchain's headers are older.
constexpr int kCloseRange = 436;
constexpr int kCloseRangeUnshare = 1 << 1;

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

bool IsCloseInterposed() {
  static const bool kIs = [] {
    Dl_info found{};
    Dl_info libc{};
    dladdr(dlsym(RTLD_DEFAULT, "close"), &found);
    dladdr(gnu_get_libc_version(), &libc);
    // Before glibc 2.34, libpthread has a close of its own.
    return found.dli_fbase != libc.dli_fbase && found.dli_fname != nullptr &&
           !std::string_view(found.dli_fname).ends_with("/libpthread.so.0");
  }();
  return kIs;
}

// The answers need the loader's lock, which a thread that starts inside dlopen cannot get.
[[gnu::constructor(101)]] void AskAtLoad() {
  MayLeaveJobsTable();
  IsCloseInterposed();
}

}  // namespace

bool MayLeaveJobsTable() {
  static const bool kMay = [] {
    const bool sanitized = dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr;
    dlerror();  // NOLINT(concurrency-mt-unsafe): clears this thread's own.
    return !sanitized;
  }();
  return kMay;
}

// A seccomp filter may refuse unshare, as Docker's does, or kill for it, but any that allows
// threads allows clone. pthread_create cannot leave out CLONE_FILES, so a short-lived task that has
// a copy of the table calls it. That task borrows this thread's thread-local data while this thread
// waits, as the child of posix_spawn does. It is not used without a filter, because Valgrind and
// QEMU do not know such a task.
//
// The wait is not CLONE_VFORK's. setuid holds a lock that pthread_create needs until every thread
// has handled its signal, this one too.
int CreateForOwnTable(absl::FunctionRef<void()> create, bool& has_copy) {
  has_copy = prctl(PR_GET_SECCOMP) > 0;
  if (!has_copy) {
    create();
    return 0;
  }
  const MappedArray<char> stack(kCreatorStackBytes);
  if (!stack.ok()) return ENOMEM;
  const auto run = [](void* function) {
    DeferCredentialChanges();
    (*static_cast<absl::FunctionRef<void()>*>(function))();
    return 0;
  };
  constexpr int kFlags =
      CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_CHILD_CLEARTID;
  std::atomic<pid_t> running = 1;
  if (clone(run, &stack[0] + kCreatorStackBytes, kFlags, &create, nullptr, nullptr, &running) < 0) {
    return errno;
  }
  while (running != 0) syscall(SYS_futex, &running, FUTEX_WAIT, 1, nullptr);
  return 0;
}

// Closing the copies leaves the job's record locks alone, since those belong to its table.
int LeaveJobsTable(bool has_copy) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < kLeastLimit) return EMFILE;
  // This copies no more than it must, whereas closing a copy flushes a file on NFS or FUSE.
  const bool closed =
      !has_copy && syscall(kCloseRange, kStandardStreams, ~0U, kCloseRangeUnshare) == 0;
  if (!closed && !has_copy && unshare(CLONE_FILES) != 0) return errno;
  const rlim_t low = IsCloseInterposed() ? std::min(kNumbersLeftToInterposer, limit.rlim_cur / 4)
                                         : kStandardStreams;
  // Two more, to read the table's size with.
  CloseCopies(0, low + 2);
  TakeLowNumbers(low);
  if (closed) return 0;
  char status[1024];
  CloseCopies(low + 2, NumberAfter(ReadProcFile("/proc/thread-self/status", status), "FDSize:")
                           .value_or(std::min(limit.rlim_max, kMostDescriptors)));
  return 0;
}

bool HasOwnTable() { return has_own_table; }

void NoteOwnTable() { has_own_table = true; }

}  // namespace profctl::agent
