// A signal handler that copies the interrupted thread's registers, stack and Python frames into a
// free slot, and does nothing else: it takes no lock, allocates nothing and unwinds no native code.
//
// At most one copier exists at a time for each purpose, and one thread uses it.

#ifndef PROFCTL_AGENT_UNWIND_SIGNAL_COPIER_H_
#define PROFCTL_AGENT_UNWIND_SIGNAL_COPIER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "agent/unwind/frame_reader.h"
#include "agent/unwind/python_merge.h"
#include "agent/unwind/stack_copy.h"

namespace profctl::agent {

// Each purpose has its own signal, so that a snapshot can be taken during sampling.
enum class CopyPurpose : uint8_t { kSamples, kSnapshot };

// Returns the real-time signal that has the copying handler. If none has it, or the job has
// replaced it, this claims a signal that the job neither handles nor ignores. Returns 0 if there is
// none. The handler stays until it is released, so a signal that comes late is harmless.
int ClaimCopySignal(CopyPurpose purpose = CopyPurpose::kSamples);

// Discards pending signals, and removes the handler. All timers must have been stopped.
void ReleaseCopySignal(CopyPurpose purpose);

class SignalCopier {
 public:
  struct Copy {
    uint32_t tid;  // The value that the timer's signal carried.
    int64_t time_ns;
    int64_t periods;  // More than 1 where the kernel merged signals.
    StackCopy stack;
    FrameList python;
    bool holds_gil;
  };

  // Called in the handler, in place of the current FrameReader.
  using PythonWriter = std::function<FramesWritten(uint32_t tid, char* out, size_t room)>;

  static constexpr size_t kSlotBytes = 40 << 10;

  // Returns null if the memory cannot be allocated.
  static std::unique_ptr<SignalCopier> Start(size_t bytes,
                                             CopyPurpose purpose = CopyPurpose::kSamples,
                                             PythonWriter python = nullptr);

  SignalCopier(const SignalCopier&) = delete;
  SignalCopier& operator=(const SignalCopier&) = delete;
  ~SignalCopier();

  // Visits the copies made since the last call, and returns how many found no slot.
  uint64_t Take(absl::FunctionRef<void(const Copy&)> visit);

  struct Slots;

 private:
  explicit SignalCopier(std::unique_ptr<Slots> slots);

  std::unique_ptr<Slots> slots_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_SIGNAL_COPIER_H_
