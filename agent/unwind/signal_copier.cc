#include "agent/unwind/signal_copier.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <utility>

#include "agent/os/mapped_array.h"
#include "agent/os/seccomp_trial.h"
#include "agent/unwind/frame_reader.h"
#include "agent/unwind/memory_copy.h"
#include "base/system_clock.h"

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
static_assert(sizeof(Slot) <= SignalCopier::kSlotBytes);

}  // namespace

struct SignalCopier::Slots {
  explicit Slots(size_t slot_count) : count(slot_count), slots(slot_count) {}

  // How much of the stack above `from` may be read. glibc keeps a thread's descriptor at the top of
  // its stack, and the kernel puts the random bytes near the top of the first thread's.
  size_t Extent(uint64_t from) const {
    constexpr uint64_t kUsualStackBytes = 8 << 20;
    const uint64_t depth = std::min(pthread_self() - from, main_stack_top - from);
    if (copier.by_kernel || depth < kUsualStackBytes) return std::min(depth, sizeof(Slot::bytes));
    // The job allocated this stack itself. What lies beyond it could be unmapped at any moment.
    return kCopyPageBytes - (from % kCopyPageBytes);
  }

  FramesWritten WritePython(uint32_t tid, char* out) const {
    if (python) return python(tid, out, kPythonBytes);
    const FrameReader reader = CurrentFrameReader();
    return reader != nullptr ? reader(copier, out, kPythonBytes) : FramesWritten{};
  }

  void Fill(const siginfo_t& info, const mcontext_t& context) {
    // Take the first free slot, so that few pages are ever touched.
    for (size_t index = 0; index < count; ++index) {
      Slot& slot = slots[index];
      Slot::State free = Slot::State::kFree;
      if (!slot.state.compare_exchange_strong(free, Slot::State::kWriting,
                                              std::memory_order_acquire)) {
        continue;
      }
      Copy& copy = slot.copy;
      copy.tid = info.si_value.sival_int;
      copy.time_ns = MonotonicNs();
      copy.periods = int64_t{1} + info.si_overrun;
      copy.stack.registers = RegistersOf(context);
      copy.stack.known = kAllRegisters;
      const uint64_t from = copy.stack.registers[kStackPointer];
      copy.stack.bytes = {slot.bytes, copier.Copy(from, Extent(from), slot.bytes)};
      const FramesWritten written = WritePython(copy.tid, slot.python);
      copy.holds_gil = written.holds_gil;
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
  CopyPurpose purpose = CopyPurpose::kSamples;
  PythonWriter python;
  std::atomic<uint64_t> lost = 0;
};

namespace {

struct Channel {
  // Sequentially consistent: a handler that finds the slots is seen by whoever takes them away.
  std::atomic<SignalCopier::Slots*> slots = nullptr;
  std::atomic<int> running_handlers = 0;
  int signal = 0;  // Under claim_mutex.
};
constinit Channel channels[2];
constinit std::mutex claim_mutex;

Channel& ChannelFor(CopyPurpose purpose) { return channels[static_cast<size_t>(purpose)]; }

template <CopyPurpose Purpose>
void OnSignal(int /*signal*/, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER) return;
  const int job_errno = errno;
  Channel& channel = ChannelFor(Purpose);
  ++channel.running_handlers;
  if (SignalCopier::Slots* slots = channel.slots) {
    slots->Fill(*info, static_cast<ucontext_t*>(context)->uc_mcontext);
  }
  --channel.running_handlers;
  errno = job_errno;
}

auto HandlerFor(CopyPurpose purpose) {
  return purpose == CopyPurpose::kSamples ? OnSignal<CopyPurpose::kSamples>
                                          : OnSignal<CopyPurpose::kSnapshot>;
}

bool HasHandler(int signal, CopyPurpose purpose) {
  struct sigaction found{};
  return signal != 0 && sigaction(signal, nullptr, &found) == 0 &&
         found.sa_sigaction == HandlerFor(purpose);
}

// A forked child lacks the threads that were in the handler, or were claiming a signal.
void ForgetOtherThreads() {
  for (Channel& channel : channels) channel.running_handlers = 0;
  std::construct_at(&claim_mutex);
}

}  // namespace

int ClaimCopySignal(CopyPurpose purpose) {
  const std::scoped_lock lock(claim_mutex);
  int& claimed = ChannelFor(purpose).signal;
  if (HasHandler(claimed, purpose)) return claimed;
  // Programs take real-time signals from either end of the range, so the search starts well inside.
  for (int signal = SIGRTMAX - 7; signal >= SIGRTMIN; --signal) {
    struct sigaction found{};
    if (sigaction(signal, nullptr, &found) != 0 || found.sa_handler != SIG_DFL) continue;
    struct sigaction action{};
    action.sa_sigaction = HandlerFor(purpose);
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    sigfillset(&action.sa_mask);  // No handler of the job's may jump out of this one.
    if (sigaction(signal, &action, nullptr) == 0) return claimed = signal;
  }
  return claimed = 0;
}

void ReleaseCopySignal(CopyPurpose purpose) {
  const std::scoped_lock lock(claim_mutex);
  const int signal = std::exchange(ChannelFor(purpose).signal, 0);
  if (!HasHandler(signal, purpose)) return;
  // Ignoring a signal discards it in every thread that has it pending.
  for (const auto handler : {SIG_IGN, SIG_DFL}) {
    struct sigaction action{};
    action.sa_handler = handler;
    sigaction(signal, &action, nullptr);
  }
}

std::unique_ptr<SignalCopier> SignalCopier::Start(size_t bytes, CopyPurpose purpose,
                                                  PythonWriter python) {
  [[maybe_unused]] static const int kOnce = pthread_atfork(nullptr, nullptr, ForgetOtherThreads);
  auto slots = std::make_unique<Slots>(bytes / sizeof(Slot));
  if (!slots->slots.ok()) return nullptr;
  slots->purpose = purpose;
  slots->python = std::move(python);
  char copied = 0;
  slots->copier.by_kernel = SurvivesSystemCall(SYS_process_vm_readv) &&
                            CopyByKernel(slots->copier.pid, slots->main_stack_top, 1, &copied) == 1;
  return std::unique_ptr<SignalCopier>(new SignalCopier(std::move(slots)));
}

SignalCopier::SignalCopier(std::unique_ptr<Slots> slots) : slots_(std::move(slots)) {
  ChannelFor(slots_->purpose).slots = slots_.get();
}

SignalCopier::~SignalCopier() {
  Channel& channel = ChannelFor(slots_->purpose);
  channel.slots = nullptr;
  while (channel.running_handlers != 0) usleep(100);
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
