// Settles where each worker's step waited for each collective that runs beside it.
//
// A wait event says so exactly. Imports, older captures and jobs that mark their own collectives
// have none. There, a wait is a stretch in which the step's threads began and ended no span, and
// which ended with the collective.

#ifndef PROFCTL_ANALYSIS_MODEL_WAITS_H_
#define PROFCTL_ANALYSIS_MODEL_WAITS_H_

#include <span>

#include "absl/status/status.h"
#include "analysis/model/matches.h"
#include "analysis/model/records.h"
#include "analysis/model/step_grid.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// Sets the waits of asynchronous collectives. Afterwards WorkerRecords::waits has only the other
// waits of the steps' threads, in order of their ends. It reads the capture again only for workers
// whose waits were not recorded.
absl::Status ResolveWaits(trace::CaptureReader& reader, const StepGrid& grid,
                          std::span<const Match> matches, Records& records);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_WAITS_H_
