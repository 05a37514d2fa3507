// Finds the collectives of a job that marks none. Each is a span, or a gap between spans, that the
// workers enter at different times and leave together.

#ifndef PROFCTL_ANALYSIS_MODEL_UNMARKED_COLLECTIVES_H_
#define PROFCTL_ANALYSIS_MODEL_UNMARKED_COLLECTIVES_H_

#include "absl/status/status.h"
#include "analysis/model/records.h"
#include "analysis/model/step_grid.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// Adds them to the workers' collectives.
absl::Status InferCollectives(trace::CaptureReader& reader, const StepGrid& grid, Records& records);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_UNMARKED_COLLECTIVES_H_
