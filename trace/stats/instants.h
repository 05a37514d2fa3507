// Reads the instants that have fixed contents: allocations, samples and stretches off the CPU. What
// a damaged file leaves out reads as zero.

#ifndef PROFCTL_TRACE_STATS_INSTANTS_H_
#define PROFCTL_TRACE_STATS_INSTANTS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "trace/model/event.h"

namespace profctl::trace {

struct Allocation {
  int64_t bytes = 0;  // Negative for a free. Never the smallest int64_t, so it can be negated.
  uint64_t address = 0;
  int64_t in_use = 0;
};

Allocation ReadAllocation(const Event& event);

// The time that a sample or a stretch off the CPU stands for. Never negative.
int64_t ReadDurationNs(const Event& event);

// The functions in a sample's name, innermost first. There is at least one.
std::vector<std::string_view> SplitStack(std::string_view stack);

inline std::string_view InnermostFrame(std::string_view stack) {
  return stack.substr(0, stack.find(kFrameSeparator));
}

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_INSTANTS_H_
