#include "agent/unwind/perf_stack.h"

#include <asm/perf_regs.h>

#include <algorithm>
#include <utility>

#include "agent/os/perf_ring.h"

namespace profctl::agent {
namespace {

// The kernel's registers in its order, each with its DWARF number.
constexpr std::pair<int, size_t> kRegisters[] = {
    {PERF_REG_X86_AX, 0},   {PERF_REG_X86_BX, 3},   {PERF_REG_X86_CX, 2},   {PERF_REG_X86_DX, 1},
    {PERF_REG_X86_SI, 4},   {PERF_REG_X86_DI, 5},   {PERF_REG_X86_BP, 6},   {PERF_REG_X86_SP, 7},
    {PERF_REG_X86_IP, 16},  {PERF_REG_X86_R8, 8},   {PERF_REG_X86_R9, 9},   {PERF_REG_X86_R10, 10},
    {PERF_REG_X86_R11, 11}, {PERF_REG_X86_R12, 12}, {PERF_REG_X86_R13, 13}, {PERF_REG_X86_R14, 14},
    {PERF_REG_X86_R15, 15}};

}  // namespace

perf_event_attr SamplingEvent(int64_t period_ns, bool in_kernel, size_t copy_bytes) {
  perf_event_attr attributes = SoftwareEvent(PERF_COUNT_SW_CPU_CLOCK);
  attributes.sample_period = period_ns;
  attributes.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  for (const auto& [bit, number] : kRegisters) attributes.sample_regs_user |= uint64_t{1} << bit;
  attributes.sample_stack_user = copy_bytes;
  attributes.exclude_kernel = in_kernel ? 0 : 1;
  return attributes;
}

StackCopy ParseStack(std::string_view body) {
  StackCopy stack;
  if (TakeField(body) == PERF_SAMPLE_REGS_ABI_NONE) return stack;
  for (const auto& [bit, number] : kRegisters) stack.registers[number] = TakeField(body);
  const size_t size = std::min<size_t>(TakeField(body), body.size());
  std::string_view after = body.substr(size);
  stack.bytes = body.substr(0, std::min<size_t>(TakeField(after), size));
  return stack;
}

}  // namespace profctl::agent
