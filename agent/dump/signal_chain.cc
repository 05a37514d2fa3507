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
// Longer than a witness takes.
constexpr int64_t kTurnNs = 30'000'000'000;
// In the frame that the kernel pushes on x86-64, the siginfo_t is this far after the context.
constexpr uintptr_t kContextToInfoBytes = 304;

// Each action that was displaced has a handler of its own, and never changes. So a job that saves
// one of those handlers, to call it or to put it back, gets what it would have got.
struct Chain {
  std::array<Action, kLinks> displaced{};
  std::atomic<size_t> links = 0;
  std::atomic<int> dumps = 0;
};

constinit std::array<Chain, kSignalLimit> chains;
constinit std::atomic<SignalWitness*> current_witness = nullptr;
constinit std::atomic<pid_t> witnessed_pid = 0;
constinit std::atomic<bool> turn_taken = false;
constinit std::atomic<uint32_t> dying_tid = 0;
constinit std::atomic<uint32_t> contained_tid = 0;
constinit std::atomic<bool> contained = false;
// The thread whose signal was witnessed last, while that signal may come round again.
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
  const int64_t until_ns = MonotonicNs() + kTurnNs;
  while (!condition()) {
    if (MonotonicNs() > until_ns) return false;
    SleepOneMillisecond();
  }
  return true;
}

bool TakeTurn() {
  return WaitUntil([] { return !turn_taken.exchange(true); });
}

// Without a witness the process would be dead by now, so it must not end in another way.
void AwaitDeath() {
  if (getpid() != witnessed_pid) return;
  WaitUntil([] { return dying_tid == 0 || dying_tid == ThisTid(); });
}

void Witness(const CaughtSignal& caught) {
  if (passing_tid == caught.tid && MonotonicNs() - passing_since_ns < kPassOnNs) return;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (TakeTurn()) {
    if (SignalWitness* witness = current_witness) witness(caught);
    passing_since_ns = MonotonicNs();
    passing_tid = caught.tid;
    turn_taken = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void WitnessUpTo(int limit, const CaughtSignal& caught) {
  std::atomic<int>& dumps = chains[caught.number].dumps;
  if (dumps < limit && passing_tid != caught.tid) {
    if (dumps++ < limit) Witness(caught);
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

// A job that installs its handler again saves the agent's as the one to call, which leads back to
// its own. The kernel gives each signal a context of its own, so this is no nested signal.
class CallOfDisplaced {
 public:
  CallOfDisplaced(const Action& displaced, const void* context)
      : before_(std::exchange(latest, {&displaced, context, FrameAddress()})) {}
  CallOfDisplaced(const CallOfDisplaced&) = delete;
  CallOfDisplaced& operator=(const CallOfDisplaced&) = delete;
  ~CallOfDisplaced() { latest = before_; }

  // A call that was left by longjmp is no higher on the stack than this one.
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
  const bool witnessed = pid == witnessed_pid;
  if (witnessed && caught.tid == contained_tid) {
    contained = true;
    for (;;) pause();
  }

  if (displaced.sa_handler == SIG_DFL) {
    const Action now = ActionOf(signal);
    // The job's handler calls whichever came before it, and would have found none.
    if (IsRequest(signal) && now.sa_sigaction != self && now.sa_handler != SIG_DFL) {
      if (witnessed) WitnessUpTo(kSurvivedDumps, caught);
      errno = errno_before;
      return;
    }
    if (witnessed && pid == 1) {
      // It dies only if the fault comes again.
      WitnessUpTo(kSurvivedDumps, caught);
    } else if (uint32_t none = 0;
               witnessed && dying_tid.compare_exchange_strong(none, caught.tid)) {
      Witness(caught);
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
  if (witnessed) {
    AwaitDeath();
    WitnessUpTo(kSurvivedDumps, caught);
  }
  errno = errno_before;
  if ((displaced.sa_flags & SA_SIGINFO) != 0) {
    displaced.sa_sigaction(signal, info, context);
  } else {
    displaced.sa_handler(signal);
  }
  if (!witnessed) return;
  const int errno_after = errno;
  const Action now = ActionOf(signal);
  if (now.sa_sigaction == self || IsRequest(signal)) {
    uint32_t tid = caught.tid;
    passing_tid.compare_exchange_strong(tid, 0);
  } else if (now.sa_handler == SIG_DFL) {
    // A handler that has mended other faults gives up on this one.
    WitnessUpTo(kSurvivedDumps + 1, caught);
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

// kLinks if the handler is the job's.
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

// If the job has installed another since `expected` was read, that one stays.
void Replace(int signal, const Action& expected, const Action& wanted) {
  Action found{};
  if (sigaction(signal, &wanted, &found) == 0 && !AreSame(found, expected)) {
    sigaction(signal, &found, nullptr);
  }
}

// Catching such a signal would interrupt system calls that it leaves alone today.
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
  // With the job's own mask and flags, the kernel does for its handler all that it did before.
  Action ours = found;
  if (found.sa_handler == SIG_DFL) {
    ours.sa_flags = SA_ONSTACK | SA_RESTART;
    sigfillset(&ours.sa_mask);
  }
  ours.sa_flags |= SA_SIGINFO;
  ours.sa_sigaction = kHandlers[link];
  Replace(signal, found, ours);
}

// Lasts as long as its thread.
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

  // If the job has replaced it, the job may yet put it back.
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

bool StartWitnessing(SignalWitness* witness) {
  if (SignalWitness* none = nullptr; !current_witness.compare_exchange_strong(none, witness)) {
    return false;
  }
  contained = false;
  if (witnessed_pid.exchange(getpid()) == 0) std::atexit(AwaitDeath);
  RetakeSignals();
  return true;
}

void RetakeSignals() {
  for (const int signal : kSignals) Take(signal);
  // A handler that left by longjmp has survived.
  if (MonotonicNs() - passing_since_ns > kPassOnNs && !turn_taken) passing_tid = 0;
}

int FindStrandedSignal() {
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

void StopWitnessing() {
  AwaitDeath();
  for (const int signal : kSignals) {
    const Action found = ActionOf(signal);
    if (const size_t link = LinkOf(found); link < chains[signal].links) {
      Replace(signal, found, chains[signal].displaced[link]);
    }
  }
  current_witness = nullptr;
  if (TakeTurn()) turn_taken = false;
}

void ProvideSignalStack() { thread_local const SignalStack kStack; }

void ContainFaultsOf(uint32_t tid) { contained_tid = tid; }

bool FaultWasContained() { return contained; }

void SleepOneMillisecond() {
  const timespec time{.tv_nsec = 1'000'000};
  syscall(SYS_nanosleep, &time, nullptr);
}

}  // namespace profctl::agent
