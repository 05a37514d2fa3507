// A signal handler that copies the interrupted thread's registers, stack and Python frames into a
// free slot, and does nothing else: it takes no lock, allocates nothing and unwinds no native code.
// It stays installed for good, so a signal that comes late is harmless.
//
// At most one copier exists at a time, and one thread uses it.

#ifndef PROFCTL_AGENT_SOURCES_SIGNAL_COPIER_H_
#define PROFCTL_AGENT_SOURCES_SIGNAL_COPIER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "agent/sources/python_merge.h"
#include "agent/sources/stack_copy.h"

namespace profctl::agent {

// The real-time signal that has the handler. If none has it, or no longer, one that the job neither
// handles nor ignores is claimed. 0 if there is none.
int ClaimCopySignal();

class SignalCopier {
 public:
  struct Copy {
    uint32_t tid;  // The value that the timer's signal carried.
    int64_t time_ns;
    int64_t periods;  // More than 1 where the kernel merged signals.
    StackCopy stack;
    FrameList python;
  };

  // Null if the memory cannot be had.
  static std::unique_ptr<SignalCopier> Start(size_t bytes);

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

#endif  // PROFCTL_AGENT_SOURCES_SIGNAL_COPIER_H_
