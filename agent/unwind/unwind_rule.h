// How to get from a frame to its caller's at one address. elfutils works that out from DWARF call
// frame information, and a rule keeps the result in a form that is quick to apply many times.

#ifndef PROFCTL_AGENT_UNWIND_UNWIND_RULE_H_
#define PROFCTL_AGENT_UNWIND_UNWIND_RULE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "agent/unwind/stack_copy.h"

struct Dwarf_CFI_s;

namespace profctl::agent {

class UnwindRule {
 public:
  // Nothing if `address`, which is the file's own, is not covered.
  static std::optional<UnwindRule> Find(Dwarf_CFI_s* cfi, uint64_t address);

  // A guessed rule for code without call frame information, such as a JIT compiler's.
  static UnwindRule FramePointer();

  enum class Step : uint8_t { kCaller, kOutermost, kPastTheCopy, kUnknownRegister, kFailed };

  // Changes `registers` and `known` into the caller's. It reads nothing but `stack`.
  Step Apply(const StackCopy& stack, Registers& registers, RegisterSet& known) const;

  // Whether the frame's address is found by way of the frame pointer.
  bool uses_frame_pointer() const;

  // The "caller" was interrupted, so its address is not a return address.
  bool is_signal_frame() const { return is_signal_frame_; }

  size_t heap_bytes() const { return operations_.capacity() * sizeof(Operation); }

  // One step of a DWARF expression, which belongs to `target`: a register, or the frame's address.
  struct Operation {
    uint64_t number = 0;
    uint8_t code = 0;
    uint8_t base = 0;  // The register of DW_OP_bregx.
    uint8_t target = 0;
  };

 private:
  // The expressions one after another, the frame address's first.
  std::vector<Operation> operations_;
  bool is_signal_frame_ = false;
  bool is_outermost_ = false;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_UNWIND_RULE_H_
