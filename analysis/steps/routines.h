// Tells a job's evaluations and checkpoints from the long steps that nobody expects.

#ifndef PROFCTL_ANALYSIS_STEPS_ROUTINES_H_
#define PROFCTL_ANALYSIS_STEPS_ROUTINES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "trace/model/capture_info.h"

namespace profctl::analysis {

bool NamesRoutine(std::string_view phase);

// The steps of one worker that took `least_ns` or more, and ended after `from_ns` or have yet to.
struct LongSteps {
  size_t worker = 0;
  int64_t from_ns = 0;  // On the timeline.
  int64_t least_ns = 0;
  int64_t usual_ns = 0;
};

// Whether there are such steps, and each came when it was due by that worker's history. With
// `trusts_names`, it is also enough that any worker spent the extra time in a routine's phase.
bool AreRoutine(const trace::CaptureInfo& info, const LongSteps& steps, bool trusts_names);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_STEPS_ROUTINES_H_
