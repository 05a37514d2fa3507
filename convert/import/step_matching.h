// Finds which steps are the same iteration, where each worker counted from the moment at which its
// own profiler started. docs/concepts/clocks.md gives the rules.

#ifndef PROFCTL_CONVERT_IMPORT_STEP_MATCHING_H_
#define PROFCTL_CONVERT_IMPORT_STEP_MATCHING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "convert/import/common/collective_bounds.h"
#include "convert/import/common/iterations.h"

namespace profctl::trace {

// All times are by the workers' wall clocks.
struct CountedSteps {
  const Iterations* iterations = nullptr;
  std::span<const CollectiveTime> collectives;
};

enum class MatchedBy : uint8_t { kNothing, kSequenceNumbers, kWallClock, kTimingPattern };

struct StepShift {
  int64_t steps = 0;  // To be added to the worker's step numbers.
  MatchedBy by = MatchedBy::kNothing;
};

// One result for each worker, and all of them must have steps. The least shift is 0.
std::vector<StepShift> MatchSteps(std::span<const CountedSteps> workers);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_STEP_MATCHING_H_
