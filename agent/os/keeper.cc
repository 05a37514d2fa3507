#include "agent/os/keeper.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "agent/os/proc_file.h"
#include "agent/os/thread_setup.h"
#include "base/mutex.h"

namespace profctl::agent {
namespace {

// The job's exit handlers may run on it. This is what glibc gives a thread where nothing is set.
constexpr size_t kKeeperStackBytes = 2 << 20;
constexpr timespec kExitPoll{.tv_nsec = 250'000'000};

// Like a condition variable, but a signal handler may notify it.
class EventCount {
 public:
  uint32_t Read() const { return count_; }
  void WaitForChange(uint32_t seen) {
    syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, seen, &kExitPoll);
  }
  void Notify() {
    ++count_;
    syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  std::atomic<uint32_t> count_ = 0;
};

struct Keeper {
  Mutex mutex;
  bool running ABSL_GUARDED_BY(mutex) = false;
  // Set while nobody has undertaken to join or detach the thread.
  std::optional<pthread_t> thread ABSL_GUARDED_BY(mutex);
  int holds ABSL_GUARDED_BY(mutex) = 0;
  int other_threads ABSL_GUARDED_BY(mutex) = 0;
  sigset_t jobs_mask{};

  EventCount changed;
  std::atomic<bool> exiting = false;
  std::atomic<void (*)()> posted = nullptr;
  Mutex caller_mutex;
  std::atomic<const absl::FunctionRef<void()>*> task = nullptr;
};
constinit Keeper keeper;

// A thread is counted only between its start and its end, so this errs only towards false.
bool OnlyAgentIsLeft() {
  const MutexLock lock(keeper.mutex);
  // A main thread that has ended stays listed, but has no program.
  char byte = 0;
  if (readlink("/proc/self/exe", &byte, 1) > 0 || readlink("/proc/thread-self/exe", &byte, 1) < 0) {
    return false;
  }
  // The folder has two links, and one for each thread: that main thread, this one, and the others.
  struct stat tasks{};
  return stat("/proc/self/task", &tasks) == 0 &&
         tasks.st_nlink == static_cast<nlink_t>(keeper.other_threads) + 4;
}

// Zero after pthread_exit. A main thread that made the exit system call itself may have given
// another code, which would have been the process's.
int MainThreadsExitCode() {
  constexpr size_t kExitStatusAfterName = 49;
  char buffer[1024];
  std::string_view fields = ReadProcFile("/proc/self/stat", buffer);
  fields.remove_prefix(fields.rfind(')') + 1);
  return WEXITSTATUS(NumberAt(fields, kExitStatusAfterName).value_or(0));
}

bool IsStillHeld() {
  const MutexLock lock(keeper.mutex);
  return keeper.running = keeper.holds > 0;
}

void* Keep(void* /*argument*/) {
  pthread_setname_np(pthread_self(), "profctl-keeper");
  ReleaseThreadLocalPages();
  for (uint32_t seen = keeper.changed.Read(); IsStillHeld(); seen = keeper.changed.Read()) {
    if (const auto posted = keeper.posted.exchange(nullptr)) posted();
    if (const auto* task = keeper.task.load()) {
      (*task)();
      keeper.task = nullptr;
      keeper.changed.Notify();
    }
    if (OnlyAgentIsLeft()) {
      if (const int code = MainThreadsExitCode()) _exit(code);
      keeper.exiting = true;
      keeper.changed.Notify();
      pthread_sigmask(SIG_SETMASK, &keeper.jobs_mask, nullptr);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): what glibc does after the last thread.
    }
    keeper.changed.WaitForChange(seen);
  }
  keeper.changed.Notify();
  return nullptr;
}

}  // namespace

int HoldKeeper() {
  [[maybe_unused]] static const int kWatchingForks =
      pthread_atfork(nullptr, nullptr, [] { std::construct_at(&keeper); });
  const MutexLock lock(keeper.mutex);
  if (!keeper.running) {
    pthread_sigmask(SIG_BLOCK, nullptr, &keeper.jobs_mask);
    const SignalsBlocked blocked;
    pthread_t thread{};
    if (const int error = CreateThread(kKeeperStackBytes, Keep, nullptr, thread)) return error;
    if (const auto ended = std::exchange(keeper.thread, thread)) pthread_detach(*ended);
    keeper.running = true;
  }
  ++keeper.holds;
  return 0;
}

// The last holder waits for the keeper's end. Otherwise the keeper could be the process's last
// thread, and glibc would run the exit handlers on it with every signal blocked.
void ReleaseKeeper() {
  {
    const MutexLock lock(keeper.mutex);
    if (--keeper.holds > 0) return;
  }
  keeper.changed.Notify();
  std::optional<pthread_t> ending;
  for (uint32_t seen = keeper.changed.Read();; seen = keeper.changed.Read()) {
    {
      const MutexLock lock(keeper.mutex);
      if (keeper.holds > 0 || keeper.exiting) return;
      if (!keeper.running) {
        ending = std::exchange(keeper.thread, {});
        break;
      }
    }
    keeper.changed.WaitForChange(seen);
  }
  if (ending) pthread_join(*ending, nullptr);
}

AgentThreadScope::AgentThreadScope() {
  const MutexLock lock(keeper.mutex);
  ++keeper.holds;
  ++keeper.other_threads;
}

AgentThreadScope::~AgentThreadScope() {
  {
    const MutexLock lock(keeper.mutex);
    --keeper.other_threads;
  }
  ReleaseKeeper();
}

bool RunOnKeeper(absl::FunctionRef<void()> task) {
  const MutexLock lock(keeper.caller_mutex);
  keeper.task = &task;
  keeper.changed.Notify();
  for (uint32_t seen = keeper.changed.Read(); keeper.task != nullptr && !keeper.exiting;
       seen = keeper.changed.Read()) {
    keeper.changed.WaitForChange(seen);
  }
  return keeper.task.exchange(nullptr) == nullptr;
}

void PostToKeeper(void (*task)()) {
  keeper.posted = task;
  // An exit handler that calls exit on the keeper itself would otherwise wait for this in vain.
  if (keeper.exiting) task();
  keeper.changed.Notify();
}

}  // namespace profctl::agent
