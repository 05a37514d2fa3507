// The critical path as a lane of spans on each worker that it crosses, for timelines.

#ifndef PROFCTL_ANALYSIS_SUMMARY_PATH_LANES_H_
#define PROFCTL_ANALYSIS_SUMMARY_PATH_LANES_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/advice.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// The path that a summary would find, at less cost. Empty where that would have no breakdown.
absl::StatusOr<std::vector<PathLeg>> FindCriticalPath(trace::CaptureReader& reader);

// Adds the legs that lie in the selection to it. Each span is named by its part of the step.
void AddPathLanes(std::span<const PathLeg> legs, trace::Selection& selection);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_PATH_LANES_H_
