#include "agent/unwind/unwind_rule.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace profctl::agent {
namespace {

using Operation = UnwindRule::Operation;

constexpr uint8_t kFrameAddress = 0xff;

// Appends `expression`, normalising the many ways to name a register or a constant to one each.
void Append(std::span<const Dwarf_Op> expression, uint8_t target, std::vector<Operation>& out) {
  const auto add_register = [&](uint64_t base, uint64_t offset) {
    out.push_back(
        {offset, DW_OP_bregx, static_cast<uint8_t>(std::min<uint64_t>(base, 0xff)), target});
  };
  for (const Dwarf_Op& op : expression) {
    if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
      add_register(op.atom - DW_OP_breg0, op.number);
    } else if (op.atom == DW_OP_bregx) {
      add_register(op.number, op.number2);
    } else if (op.atom == DW_OP_regx || (op.atom >= DW_OP_reg0 && op.atom <= DW_OP_reg31)) {
      add_register(op.atom == DW_OP_regx ? op.number : op.atom - DW_OP_reg0, 0);
      out.push_back({0, DW_OP_stack_value, 0, target});
    } else if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) {
      out.push_back({static_cast<uint64_t>(op.atom - DW_OP_lit0), DW_OP_constu, 0, target});
    } else if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts) {
      out.push_back({op.number, DW_OP_constu, 0, target});
    } else {
      out.push_back({op.number, op.atom, 0, target});
    }
  }
}

std::optional<uint64_t> Combine(uint8_t code, uint64_t left, uint64_t right) {
  switch (code) {
    case DW_OP_plus:
      return left + right;
    case DW_OP_minus:
      return left - right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_and:
      return left & right;
    case DW_OP_or:
      return left | right;
    case DW_OP_shl:
      return left << (right % 64);
    case DW_OP_shr:
      return left >> (right % 64);
    case DW_OP_ge:
      return static_cast<int64_t>(left) >= static_cast<int64_t>(right);
    default:
      return std::nullopt;
  }
}

// Evaluates the operations that compilers, linkers and glibc put in call frame information.
class Evaluator {
 public:
  Evaluator(const StackCopy& stack, const Registers& registers, RegisterSet known)
      : stack_(stack), registers_(registers), known_(known) {}

  std::optional<uint64_t> Load(uint64_t address) {
    const uint64_t offset = address - stack_.registers[kStackPointer];
    uint64_t word = 0;
    if (stack_.bytes.size() < sizeof word || offset > stack_.bytes.size() - sizeof word) {
      if (address >= stack_.registers[kStackPointer]) failure_ = UnwindRule::Step::kPastTheCopy;
      return std::nullopt;
    }
    std::memcpy(&word, stack_.bytes.data() + offset, sizeof word);
    return word;
  }

  std::optional<uint64_t> Run(std::span<const Operation> expression, uint64_t frame_address) {
    constexpr size_t kMaxValues = 8;
    uint64_t values[kMaxValues];
    size_t count = 0;
    for (const Operation& op : expression) {
      std::optional<uint64_t> value;
      if (op.code == DW_OP_call_frame_cfa) {
        value = frame_address;
      } else if (op.code == DW_OP_bregx) {
        value = Register(op);
      } else if (op.code == DW_OP_constu) {
        value = op.number;
      } else if (count >= 1 && (op.code == DW_OP_plus_uconst || op.code == DW_OP_stack_value)) {
        value = values[--count] + (op.code == DW_OP_plus_uconst ? op.number : 0);
      } else if (count >= 1 && op.code == DW_OP_deref) {
        value = Load(values[--count]);
      } else if (count >= 2) {
        count -= 2;
        value = Combine(op.code, values[count], values[count + 1]);
      }
      if (!value || count == kMaxValues) return std::nullopt;
      values[count++] = *value;
    }
    return count > 0 ? std::optional(values[count - 1]) : std::nullopt;
  }

  UnwindRule::Step failure() const { return failure_; }

 private:
  std::optional<uint64_t> Register(const Operation& op) {
    if (op.base >= registers_.size()) return std::nullopt;
    if ((known_ & RegisterBit(op.base)) != 0) return registers_[op.base] + op.number;
    failure_ = UnwindRule::Step::kUnknownRegister;
    return std::nullopt;
  }

  const StackCopy& stack_;
  const Registers& registers_;
  const RegisterSet known_;
  UnwindRule::Step failure_ = UnwindRule::Step::kFailed;
};

std::span<const Operation> TakeExpression(std::span<const Operation>& operations) {
  size_t size = 1;
  while (size < operations.size() && operations[size].target == operations[0].target) ++size;
  const std::span<const Operation> expression = operations.first(size);
  operations = operations.subspan(size);
  return expression;
}

}  // namespace

std::optional<UnwindRule> UnwindRule::Find(Dwarf_CFI* cfi, uint64_t address) {
  Dwarf_Frame* found = nullptr;
  if (cfi == nullptr || dwarf_cfi_addrframe(cfi, address, &found) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
  UnwindRule rule;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_info(found, nullptr, nullptr, &rule.is_signal_frame_) != kProgramCounter ||
      dwarf_frame_cfa(found, &ops, &count) != 0 || count == 0) {
    return std::nullopt;
  }
  Append({ops, count}, kFrameAddress, rule.operations_);
  for (int target = 0; target <= int{kProgramCounter}; ++target) {
    Dwarf_Op room[3];
    if (dwarf_frame_register(found, target, room, &ops, &count) != 0) return std::nullopt;
    // A register with no expression keeps its value, and a thread's first frame has no return.
    Append({ops, count}, target, rule.operations_);
    if (target == kProgramCounter) rule.is_outermost_ = count == 0;
  }
  rule.operations_.shrink_to_fit();
  return rule;
}

UnwindRule UnwindRule::FramePointer() {
  UnwindRule rule;
  rule.operations_ = {{16, DW_OP_bregx, kFramePointer, kFrameAddress},
                      {0, DW_OP_bregx, kFramePointer, kFramePointer},
                      {8, DW_OP_bregx, kFramePointer, kProgramCounter}};
  return rule;
}

bool UnwindRule::uses_frame_pointer() const {
  return operations_[0].code == DW_OP_bregx && operations_[0].base == kFramePointer;
}

UnwindRule::Step UnwindRule::Apply(const StackCopy& stack, Registers& registers,
                                   RegisterSet& known) const {
  if (is_outermost_) return Step::kOutermost;
  Evaluator evaluator(stack, registers, known);
  std::span<const Operation> rest = operations_;
  const std::optional<uint64_t> frame_address = evaluator.Run(TakeExpression(rest), 0);
  if (!frame_address) return evaluator.failure();
  Registers caller = registers;
  RegisterSet restored = 0;
  caller[kStackPointer] = *frame_address;
  while (!rest.empty()) {
    const std::span<const Operation> expression = TakeExpression(rest);
    const uint8_t target = expression[0].target;
    std::optional<uint64_t> value = evaluator.Run(expression, *frame_address);
    if (value && expression.back().code != DW_OP_stack_value) {
      // In an epilogue the rule may name a stack slot that is already popped. The register has its
      // value.
      if (*value < stack.registers[kStackPointer] && target != kProgramCounter) continue;
      value = evaluator.Load(*value);
    }
    if (!value) return evaluator.failure();
    caller[target] = *value;
    restored |= RegisterBit(target);
  }
  registers = caller;
  known |= restored;
  return Step::kCaller;
}

}  // namespace profctl::agent
