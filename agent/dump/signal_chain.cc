#include "agent/dump/signal_chain.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "agent/os/job_threads.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

using Action = struct sigaction;
using Handler = void(int, siginfo_t*, void*);

constexpr int kSignals[] = {SIGSEGV, SIGBUS,  SIGILL,  SIGFPE, SIGABRT,
                            SIGSYS,  SIGTRAP, SIGQUIT, SIGTERM};
constexpr int kSignalLimit = 32;
constexpr size_t kLinks = 16;
constexpr int kSurvivedDumps = 3;
// A handler that passes its signal on, or aborts, does so within this time.
constexpr int64_t kPassOnNs = 2'000'000'000;
// The longest wait for another thread's observer. It is longer than an observer takes.
constexpr int64_t kObserverWaitNs = 30'000'000'000;
// In the frame that the kernel pushes on x86-64, the siginfo_t is this far after the context.
constexpr uintptr_t kContextToInfoBytes = 304;

// The actions of the job that the agent has displaced for one signal. Each has a handler of the
// agent's to itself, and never changes. So a job that saves such a handler, to call it or to
// restore it, gets the same behaviour as without the agent.
struct Chain {
  std::array<Action, kLinks> displaced{};
  std::atomic<size_t> links = 0;
  std::atomic<int> dumps = 0;
};

constinit std::array<Chain, kSignalLimit> chains;
constinit std::atomic<SignalObserver*> current_observer = nullptr;
constinit std::atomic<pid_t> observed_pid = 0;
constinit std::atomic<bool> observer_locked = false;
constinit std::atomic<uint32_t> dying_tid = 0;
constinit std::atomic<uint32_t> contained_tid = 0;
constinit std::atomic<bool> contained = false;
// The thread whose signal was observed last, for as long as a handler may raise that signal again.
constinit std::atomic<uint32_t> passing_tid = 0;
constinit std::atomic<int64_t> passing_since_ns = 0;

uint32_t ThisTid() { return syscall(SYS_gettid); }

bool IsRequest(int signal) { return signal == SIGTERM || signal == SIGQUIT; }

Action ActionOf(int signal) {
  Action action{};
  sigaction(signal, nullptr, &action);
  return action;
}

template <typename Condition>
bool WaitUntil(Condition condition) {
  const int64_t until_ns = MonotonicNs() + kObserverWaitNs;
  while (!condition()) {
    if (MonotonicNs() > until_ns) return false;
    SleepOneMillisecond();
  }
  return true;
}

bool LockObserver() {
  return WaitUntil([] { return !observer_locked.exchange(true); });
}

// Waits while another thread dumps for a fatal signal. Without the agent the process would be dead
// by now, so it must not end in another way.
void AwaitDeath() {
  if (getpid() != observed_pid) return;
  WaitUntil([] { return dying_tid == 0 || dying_tid == ThisTid(); });
}

void Observe(const CaughtSignal& caught) {
  if (passing_tid == caught.tid && MonotonicNs() - passing_since_ns < kPassOnNs) return;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (LockObserver()) {
    if (SignalObserver* observer = current_observer) observer(caught);
    passing_since_ns = MonotonicNs();
    passing_tid = caught.tid;
    observer_locked = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void ObserveUpTo(int limit, const CaughtSignal& caught) {
  std::atomic<int>& dumps = chains[caught.number].dumps;
  if (dumps < limit && passing_tid != caught.tid) {
    if (dumps++ < limit) Observe(caught);
  }
}

// The signal stays pending until the handler returns, so a core shows the interrupted instruction.
void RaiseUnhandled(const CaughtSignal& caught, siginfo_t* info, ucontext_t* context) {
  const Action none{};
  sigaction(caught.number, &none, nullptr);
  // After sigsuspend or ppoll, returning would block it again.
  if (context != nullptr) sigdelset(&context->uc_sigmask, caught.number);
  if (info == nullptr ||
      syscall(SYS_rt_tgsigqueueinfo, getpid(), caught.tid, caught.number, info) != 0) {
    syscall(SYS_tgkill, getpid(), caught.tid, caught.number);
  }
}

// Detects a cycle of handlers. A job that installs its handler twice saves the agent's as the one
// to chain to, which leads back to its own. The kernel gives each signal its own context, which
// tells such a cycle from a nested signal.
class CallOfDisplaced {
 public:
  CallOfDisplaced(const Action& displaced, const void* context)
      : before_(std::exchange(latest, {&displaced, context, FrameAddress()})) {}
  CallOfDisplaced(const CallOfDisplaced&) = delete;
  CallOfDisplaced& operator=(const CallOfDisplaced&) = delete;
  ~CallOfDisplaced() { latest = before_; }

  // An earlier call that was left by longjmp does not count: its frame is no higher on the stack
  // than this one.
  bool is_circular() const {
    return before_.displaced == latest.displaced && before_.place > latest.place &&
           (latest.context == nullptr || before_.context == latest.context);
  }

 private:
  struct Call {
    const Action* displaced;
    const void* context;
    uintptr_t place;
  };

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Call latest{};

  static uintptr_t FrameAddress() {
    return reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  }

  const Call before_;
};

void Handle(size_t link, Handler* self, int signal, siginfo_t* info, void* context) {
  if (signal <= 0 || signal >= kSignalLimit || link >= chains[signal].links) return;
  const int errno_before = errno;
  const Action& displaced = chains[signal].displaced[link];
  // A handler of the job's may call this one with a single argument.
  const bool framed = reinterpret_cast<uintptr_t>(info) - reinterpret_cast<uintptr_t>(context) ==
                      kContextToInfoBytes;
  const CaughtSignal caught{signal, ThisTid(), framed ? context : nullptr};
  const pid_t pid = getpid();
  const bool observed = pid == observed_pid;
  if (observed && caught.tid == contained_tid) {
    contained = true;
    for (;;) pause();
  }

  if (displaced.sa_handler == SIG_DFL) {
    const Action now = ActionOf(signal);
    // The job's handler has chained to this one. Without the agent it would have had nothing to
    // call.
    if (IsRequest(signal) && now.sa_sigaction != self && now.sa_handler != SIG_DFL) {
      if (observed) ObserveUpTo(kSurvivedDumps, caught);
      errno = errno_before;
      return;
    }
    if (observed && pid == 1) {
      // Process 1 dies only if the fault happens again.
      ObserveUpTo(kSurvivedDumps, caught);
    } else if (uint32_t none = 0; observed && dying_tid.compare_exchange_strong(none, caught.tid)) {
      Observe(caught);
    } else {
      AwaitDeath();
    }
    const bool has_info = framed && (now.sa_flags & SA_SIGINFO) != 0;
    RaiseUnhandled(caught, has_info ? info : nullptr,
                   framed ? static_cast<ucontext_t*>(context) : nullptr);
    errno = errno_before;
    return;
  }

  const CallOfDisplaced call(displaced, caught.context);
  if (call.is_circular()) return;
  if (observed) {
    AwaitDeath();
    ObserveUpTo(kSurvivedDumps, caught);
  }
  errno = errno_before;
  if ((displaced.sa_flags & SA_SIGINFO) != 0) {
    displaced.sa_sigaction(signal, info, context);
  } else {
    displaced.sa_handler(signal);
  }
  if (!observed) return;
  const int errno_after = errno;
  const Action now = ActionOf(signal);
  if (now.sa_sigaction == self || IsRequest(signal)) {
    uint32_t tid = caught.tid;
    passing_tid.compare_exchange_strong(tid, 0);
  } else if (now.sa_handler == SIG_DFL) {
    // The job's handler, which may have repaired other faults, has given up on this one.
    ObserveUpTo(kSurvivedDumps + 1, caught);
  }
  errno = errno_after;
}

template <size_t kLink>
void OnSignal(int signal, siginfo_t* info, void* context) {
  Handle(kLink, OnSignal<kLink>, signal, info, context);
}

constexpr auto kHandlers = []<size_t... kLink>(std::index_sequence<kLink...>) {
  return std::array<Handler*, kLinks>{OnSignal<kLink>...};
}(std::make_index_sequence<kLinks>());

// Returns the index of the agent's handler in `action`, or kLinks if the handler is the job's.
size_t LinkOf(const Action& action) {
  size_t link = 0;
  while (link < kLinks && kHandlers[link] != action.sa_sigaction) ++link;
  return link;
}

bool AreSame(const Action& a, const Action& b) {
  // The kernel fills in only the first word of a mask.
  return a.sa_handler == b.sa_handler &&
         (a.sa_handler == SIG_DFL ||
          (a.sa_flags == b.sa_flags && std::memcmp(&a.sa_mask, &b.sa_mask, sizeof(uint64_t)) == 0));
}

// Installs `wanted`, unless the job has changed the action since `expected` was read.
void Replace(int signal, const Action& expected, const Action& wanted) {
  Action found{};
  if (sigaction(signal, &wanted, &found) == 0 && !AreSame(found, expected)) {
    sigaction(signal, &found, nullptr);
  }
}

// An ignored signal must not be caught, since that would start to interrupt system calls.
bool IsIgnored(int signal, const Action& action) {
  const bool spares_init = IsRequest(signal) || signal == SIGSYS || signal == SIGTRAP;
  return action.sa_handler == SIG_IGN ||
         (action.sa_handler == SIG_DFL && spares_init && getpid() == 1);
}

void Take(int signal) {
  const Action found = ActionOf(signal);
  if (dying_tid != 0 || LinkOf(found) < kLinks || IsIgnored(signal, found)) return;
  Chain& chain = chains[signal];
  size_t link = 0;
  while (link < chain.links && !AreSame(chain.displaced[link], found)) ++link;
  if (link == kLinks) return;
  if (link == chain.links) {
    chain.displaced[link] = found;
    ++chain.links;
  }
  // Keep the job's mask and flags, so that its handler runs under the same conditions as before.
  Action ours = found;
  if (found.sa_handler == SIG_DFL) {
    ours.sa_flags = SA_ONSTACK | SA_RESTART;
    sigfillset(&ours.sa_mask);
  }
  ours.sa_flags |= SA_SIGINFO;
  ours.sa_sigaction = kHandlers[link];
  Replace(signal, found, ours);
}

// An alternate signal stack, which lasts as long as its thread.
class SignalStack {
 public:
  SignalStack() {
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
    memory_ = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory_ == MAP_FAILED) return;
    mprotect(memory_, getpagesize(), PROT_NONE);
    stack = {.ss_sp = memory_, .ss_size = kBytes};
    sigaltstack(&stack, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;

  // The memory is kept if the job has replaced this stack, because the job may yet restore it.
  ~SignalStack() {
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) != 0 || stack.ss_sp != memory_) return;
    stack.ss_flags = SS_DISABLE;
    if (sigaltstack(&stack, nullptr) == 0) munmap(memory_, kBytes);
  }

 private:
  // The job's own SA_ONSTACK handlers move here too. Pages cost nothing until they are used.
  static constexpr size_t kBytes = 8 << 20;

  void* memory_ = MAP_FAILED;
};

}  // namespace

bool StartObservingSignals(SignalObserver* observer) {
  if (SignalObserver* none = nullptr; !current_observer.compare_exchange_strong(none, observer)) {
    return false;
  }
  contained = false;
  if (observed_pid.exchange(getpid()) == 0) std::atexit(AwaitDeath);
  RetakeSignals();
  return true;
}

void RetakeSignals() {
  for (const int signal : kSignals) Take(signal);
  // After this long, assume that the handler left by longjmp and the process has survived.
  if (MonotonicNs() - passing_since_ns > kPassOnNs && !observer_locked) passing_tid = 0;
}

int FindStuckSignal() {
  static constinit int seen = 0;
  const int before = std::exchange(seen, 0);
  sigset_t pending;
  if (dying_tid != 0 || sigpending(&pending) != 0) return 0;
  for (const int signal : {SIGTERM, SIGQUIT}) {
    const size_t link = sigismember(&pending, signal) == 1 ? LinkOf(ActionOf(signal)) : kLinks;
    if (link >= chains[signal].links || chains[signal].displaced[link].sa_handler != SIG_DFL)
      continue;
    const std::optional<ThreadStatus> main = ReadThreadStatus(getpid());
    if (!main || main->runnable || (main->blocked_signals >> (signal - 1)) % 2 != 0) continue;
    seen = signal;
    return signal == before ? signal : 0;
  }
  return 0;
}

void DieOf(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  RaiseUnhandled({signal, ThisTid()}, nullptr, nullptr);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

void StopObservingSignals() {
  AwaitDeath();
  for (const int signal : kSignals) {
    const Action found = ActionOf(signal);
    if (const size_t link = LinkOf(found); link < chains[signal].links) {
      Replace(signal, found, chains[signal].displaced[link]);
    }
  }
  current_observer = nullptr;
  if (LockObserver()) observer_locked = false;
}

void ProvideSignalStack() { thread_local const SignalStack kStack; }

void ContainFaultsOf(uint32_t tid) { contained_tid = tid; }

bool FaultWasContained() { return contained; }

void SleepOneMillisecond() {
  const timespec time{.tv_nsec = 1'000'000};
  syscall(SYS_nanosleep, &time, nullptr);
}

}  // namespace profctl::agent
