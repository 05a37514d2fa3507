// Finds the collectives of a job that marks none. Each is a span, or a gap between spans, that the
// workers enter at different times and leave together.

#ifndef PROFCTL_ANALYSIS_VERDICT_UNMARKED_WAITS_H_
#define PROFCTL_ANALYSIS_VERDICT_UNMARKED_WAITS_H_

#include "absl/status/status.h"
#include "analysis/verdict/milestones.h"
#include "analysis/verdict/step_grid.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// Adds them to the workers' collectives.
absl::Status InferWaits(trace::CaptureReader& reader, const StepGrid& grid, Milestones& milestones);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_UNMARKED_WAITS_H_
