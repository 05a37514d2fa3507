// Where a thread that is off the CPU entered the kernel, as /proc says. Thread-safe.

#ifndef PROFCTL_AGENT_THREADS_SYSTEM_CALL_H_
#define PROFCTL_AGENT_THREADS_SYSTEM_CALL_H_

#include <cstdint>
#include <string>

#include "agent/unwind/stack_copy.h"

namespace profctl::agent {

struct KernelEntry {
  enum class Kind : uint8_t { kUnreadable, kRunning, kBlocked };

  bool operator==(const KernelEntry&) const = default;

  Kind kind = Kind::kUnreadable;
  int64_t system_call = -1;  // Negative in a page fault, or when it was stopped while it ran.
  // The stack pointer, the program counter and the call's arguments.
  Registers registers{};
  RegisterSet known = 0;
};

KernelEntry ReadKernelEntry(uint32_t tid);

// Returns a name such as "read", "syscall_N" for a call that is not known to block, or nothing for
// a negative number.
std::string SystemCallName(int64_t number);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_THREADS_SYSTEM_CALL_H_
