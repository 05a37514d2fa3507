// Leaves a job's first steps out of a capture, since they compile, tune and fill caches.

#ifndef PROFCTL_ANALYSIS_SUMMARY_WARM_UP_H_
#define PROFCTL_ANALYSIS_SUMMARY_WARM_UP_H_

#include <cstdint>

#include "absl/status/status.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// Makes each worker's window begin with the step after its first `count` whole ones. A worker that
// has no such step keeps only what follows its last, and one with no steps at all begins with
// the earliest of the others. This takes one pass over the capture.
absl::Status SkipSteps(uint32_t count, trace::CaptureReader& reader);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_WARM_UP_H_
