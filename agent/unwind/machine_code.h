// The little that unwinding needs to read from x86-64 instructions. Thread-safe.

#ifndef PROFCTL_AGENT_UNWIND_MACHINE_CODE_H_
#define PROFCTL_AGENT_UNWIND_MACHINE_CODE_H_

#include <cstdint>
#include <optional>

#include "agent/unwind/memory_copy.h"

namespace profctl::agent {

// Nothing unless a call instruction ends at `address`. Otherwise where it goes, past any stub of
// the linker's, or 0 if a register says that.
std::optional<uint64_t> CallBefore(const MemoryCopier& copier, uint64_t address);

struct Prologue {
  uint64_t body = 0;         // The address after `mov rbp, rsp`.
  uint64_t frame_bytes = 0;  // At least this much lies between the two pointers.
  bool fixed = false;        // It was not seen to move the stack pointer by a varying amount.
};

// Of the function that starts at `function`, as far as it has run at `pc`. Nothing if it is not
// seen to set a frame pointer.
std::optional<Prologue> ReadPrologue(const MemoryCopier& copier, uint64_t function, uint64_t pc);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_MACHINE_CODE_H_
