// A thread's registers and the top of its stack, as they were at one moment. x86-64 only.

#ifndef PROFCTL_AGENT_SOURCES_STACK_COPY_H_
#define PROFCTL_AGENT_SOURCES_STACK_COPY_H_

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

struct StackCopy {
  Registers registers{};
  std::string_view bytes;  // From the stack pointer up.
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_STACK_COPY_H_
