// The perf event whose samples hold a thread's registers and stack, and how to read those.

#ifndef PROFCTL_AGENT_UNWIND_PERF_STACK_H_
#define PROFCTL_AGENT_UNWIND_PERF_STACK_H_

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "agent/unwind/stack_copy.h"

namespace profctl::agent {

// Close to the most that a record can hold.
inline constexpr size_t kMaxPerfCopyBytes = 63 << 10;

perf_event_attr SamplingEvent(int64_t period_ns, bool in_kernel, size_t copy_bytes);

// `body` is what follows a sample's time.
StackCopy ParseStack(std::string_view body);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_PERF_STACK_H_
