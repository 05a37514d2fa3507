// A thread's registers and the top of its stack, as they were at one moment. x86-64 only.

#ifndef PROFCTL_AGENT_UNWIND_STACK_COPY_H_
#define PROFCTL_AGENT_UNWIND_STACK_COPY_H_

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace profctl::agent {

// By DWARF's numbers: ax, dx, cx, bx, si, di, bp, sp, r8 to r15, and ip.
inline constexpr size_t kFramePointer = 6;
inline constexpr size_t kStackPointer = 7;
inline constexpr size_t kProgramCounter = 16;
using Registers = std::array<uint64_t, 17>;

// A bit for each register.
using RegisterSet = uint32_t;
inline constexpr RegisterSet kAllRegisters = ~RegisterSet{0};
constexpr RegisterSet RegisterBit(size_t number) { return RegisterSet{1} << number; }

inline Registers RegistersOf(const mcontext_t& context) {
  constexpr int kByDwarfNumber[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                    REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  Registers registers{};
  for (size_t i = 0; i < registers.size(); ++i) registers[i] = context.gregs[kByDwarfNumber[i]];
  return registers;
}

struct StackCopy {
  Registers registers{};
  std::string_view bytes;  // From the stack pointer up.
  RegisterSet known = kAllRegisters;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_STACK_COPY_H_
