// The little that unwinding needs to read from x86-64 instructions. Thread-safe.

#ifndef PROFCTL_AGENT_UNWIND_MACHINE_CODE_H_
#define PROFCTL_AGENT_UNWIND_MACHINE_CODE_H_

#include <cstdint>
#include <optional>

#include "agent/unwind/memory_copy.h"

namespace profctl::agent {

// Returns the target of the call instruction that ends at `address`, following any linker stubs, or
// 0 for a call through a register. Returns nothing if no call ends there.
std::optional<uint64_t> CallBefore(const MemoryCopier& copier, uint64_t address);

struct Prologue {
  uint64_t body = 0;         // The address after `mov rbp, rsp`.
  uint64_t frame_bytes = 0;  // The least distance between the frame and stack pointers.
  bool fixed = false;        // It was not seen to move the stack pointer by a varying amount.
};

// Reads the prologue of the function that starts at `function`, as far as it has run at `pc`.
// Returns nothing if it is not seen to set a frame pointer.
std::optional<Prologue> ReadPrologue(const MemoryCopier& copier, uint64_t function, uint64_t pc);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_MACHINE_CODE_H_
