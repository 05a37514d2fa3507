#include "agent/sources/signal_copier.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "agent/mapped_array.h"
#include "agent/sources/frame_reader.h"
#include "agent/sources/memory_copy.h"
#include "agent/sources/seccomp_trial.h"
#include "trace/system_clock.h"

namespace profctl::agent {
namespace {

constexpr size_t kStackBytes = 32 << 10;
constexpr size_t kPythonBytes = 8 << 10;

struct Slot {
  enum class State : uint8_t { kFree, kWriting, kReady };

  std::atomic<State> state;
  SignalCopier::Copy copy;
  char bytes[kStackBytes - 256];
  char python[kPythonBytes];
};

}  // namespace

struct SignalCopier::Slots {
  explicit Slots(size_t slot_count) : count(slot_count), slots(slot_count) {}

  // How much of the stack above `from` may be read. glibc keeps a thread's descriptor at the top of
  // its stack, and the kernel puts the random bytes near the top of the first thread's.
  size_t Extent(uint64_t from) const {
    constexpr uint64_t kUsualStackBytes = 8 << 20;
    const uint64_t depth = std::min(pthread_self() - from, main_stack_top - from);
    if (copier.by_kernel || depth < kUsualStackBytes) return std::min(depth, sizeof(Slot::bytes));
    // A stack of the job's own making. What lies beyond it could be unmapped at any moment.
    return kCopyPageBytes - (from % kCopyPageBytes);
  }

  void Fill(const siginfo_t& info, const mcontext_t& context) {
    constexpr int kByDwarfNumber[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                      REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                      REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    // The first that is free, so that few pages are ever touched.
    for (size_t index = 0; index < count; ++index) {
      Slot& slot = slots[index];
      Slot::State free = Slot::State::kFree;
      if (!slot.state.compare_exchange_strong(free, Slot::State::kWriting,
                                              std::memory_order_acquire)) {
        continue;
      }
      Copy& copy = slot.copy;
      copy.tid = info.si_value.sival_int;
      copy.time_ns = trace::MonotonicNs();
      copy.periods = int64_t{1} + info.si_overrun;
      for (size_t i = 0; i < std::size(kByDwarfNumber); ++i) {
        copy.stack.registers[i] = context.gregs[kByDwarfNumber[i]];
      }
      const uint64_t from = copy.stack.registers[kStackPointer];
      copy.stack.bytes = {slot.bytes, copier.Copy(from, Extent(from), slot.bytes)};
      const FrameReader reader = CurrentFrameReader();
      const FramesWritten written =
          reader != nullptr ? reader(copier, slot.python, kPythonBytes) : FramesWritten{};
      copy.python = {{slot.python, written.bytes}, written.whole};
      slot.state.store(Slot::State::kReady, std::memory_order_release);
      return;
    }
    lost.fetch_add(1, std::memory_order_relaxed);  // Relaxed: only a count.
  }

  const size_t count;
  const MappedArray<Slot> slots;
  const uint64_t main_stack_top = getauxval(AT_RANDOM);
  MemoryCopier copier{.pid = getpid()};
  std::atomic<uint64_t> lost = 0;
};

namespace {

// Sequentially consistent: a handler that finds the slots is seen by whoever takes them away.
constinit std::atomic<SignalCopier::Slots*> current_slots = nullptr;
constinit std::atomic<int> running_handlers = 0;

void OnSignal(int /*signal*/, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER) return;
  const int job_errno = errno;
  ++running_handlers;
  if (SignalCopier::Slots* slots = current_slots) {
    slots->Fill(*info, static_cast<ucontext_t*>(context)->uc_mcontext);
  }
  --running_handlers;
  errno = job_errno;
}

}  // namespace

int ClaimCopySignal() {
  static int claimed = 0;
  struct sigaction found{};
  if (claimed != 0 && sigaction(claimed, nullptr, &found) == 0 && found.sa_sigaction == OnSignal) {
    return claimed;
  }
  // Programs take these signals from either end, so the search starts well inside.
  for (int signal = SIGRTMAX - 7; signal >= SIGRTMIN; --signal) {
    if (sigaction(signal, nullptr, &found) != 0 || found.sa_handler != SIG_DFL) continue;
    struct sigaction action{};
    action.sa_sigaction = OnSignal;
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    sigfillset(&action.sa_mask);  // No handler of the job's may jump out of this one.
    if (sigaction(signal, &action, nullptr) == 0) return claimed = signal;
  }
  return claimed = 0;
}

std::unique_ptr<SignalCopier> SignalCopier::Start(size_t bytes) {
  // A forked child lacks the threads that were in the handler.
  [[maybe_unused]] static const int kOnce =
      pthread_atfork(nullptr, nullptr, [] { running_handlers = 0; });
  auto slots = std::make_unique<Slots>(bytes / sizeof(Slot));
  if (!slots->slots.ok()) return nullptr;
  char copied = 0;
  slots->copier.by_kernel = SurvivesSystemCall(SYS_process_vm_readv) &&
                            CopyByKernel(slots->copier.pid, slots->main_stack_top, 1, &copied) == 1;
  return std::unique_ptr<SignalCopier>(new SignalCopier(std::move(slots)));
}

SignalCopier::SignalCopier(std::unique_ptr<Slots> slots) : slots_(std::move(slots)) {
  current_slots = slots_.get();
}

SignalCopier::~SignalCopier() {
  current_slots = nullptr;
  while (running_handlers != 0) usleep(100);
}

uint64_t SignalCopier::Take(absl::FunctionRef<void(const Copy&)> visit) {
  for (size_t index = 0; index < slots_->count; ++index) {
    Slot& slot = slots_->slots[index];
    if (slot.state.load(std::memory_order_acquire) != Slot::State::kReady) continue;
    visit(slot.copy);
    slot.state.store(Slot::State::kFree, std::memory_order_release);
  }
  return slots_->lost.exchange(0, std::memory_order_relaxed);  // Relaxed: only a count.
}

}  // namespace profctl::agent
