#include "agent/os/keeper.h"

#include <linux/futex.h>
#include <pthread.h>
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
#include <utility>

#include "agent/os/job_end.h"
#include "agent/os/thread_setup.h"
#include "base/mutex.h"

namespace profctl::agent {
namespace {

// The job's exit handlers may run on it. This is Linux's usual stack.
constexpr size_t kKeeperStackBytes = 8 << 20;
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

// A thread is counted only between its start and its end, so the job never seems to end early.
std::optional<int> JobsExitCode() {
  const MutexLock lock(keeper.mutex);
  return ExitCodeIfJobEnded(keeper.other_threads + 1);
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
    if (const std::optional<int> code = JobsExitCode()) {
      if (*code != 0) _exit(*code);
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
