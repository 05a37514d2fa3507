// A place in a copy of a stack, which moves from the innermost frame outwards. A copy of a cursor
// moves on its own. Not thread-safe.
//
//   FrameCursor cursor(code_map, stack);
//   while (const CodeMap::Code* code = cursor.FindCode()) {
//     Show(code->name);
//     if (cursor.Advance(*code) != UnwindRule::Step::kCaller) break;
//   }

#ifndef PROFCTL_AGENT_UNWIND_FRAME_CURSOR_H_
#define PROFCTL_AGENT_UNWIND_FRAME_CURSOR_H_

#include <cstddef>
#include <cstdint>

#include "agent/unwind/code_map.h"
#include "agent/unwind/stack_copy.h"
#include "agent/unwind/unwind_rule.h"

namespace profctl::agent {

class FrameCursor {
 public:
  FrameCursor(CodeMap& code_map, const StackCopy& stack)
      : code_map_(&code_map), stack_(&stack), registers_(stack.registers), known_(stack.known) {}

  // See CodeMap::Find. A return address is looked up one byte earlier, since a call may be the last
  // instruction of its function.
  const CodeMap::Code* FindCode() const { return code_map_->Find(pc() - (returns_here_ ? 1 : 0)); }

  // `code` is this frame's. Where it has no rule, the caller is guessed from the frame pointer.
  UnwindRule::Step Advance(const CodeMap::Code& code);

  void Assume(size_t number, uint64_t value) {
    registers_[number] = value;
    known_ |= RegisterBit(number);
  }

  uint64_t pc() const { return registers_[kProgramCounter]; }
  uint64_t sp() const { return registers_[kStackPointer]; }
  const StackCopy& stack() const { return *stack_; }

 private:
  CodeMap* code_map_;
  const StackCopy* stack_;
  Registers registers_;
  RegisterSet known_;
  bool returns_here_ = false;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_FRAME_CURSOR_H_
