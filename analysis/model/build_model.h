// Builds the job model from a capture's records.
//
//   auto records = std::make_unique<Records>(reader.info());
//   reader.Read({}, [&](const trace::EventBatch& batch) { records->Add(batch); ... });
//   absl::StatusOr<JobModel> model = BuildModel(reader, std::move(records));

#ifndef PROFCTL_ANALYSIS_MODEL_BUILD_MODEL_H_
#define PROFCTL_ANALYSIS_MODEL_BUILD_MODEL_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/model/job_model.h"
#include "analysis/model/records.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// It reads the capture again where waits must be inferred, or where the records could not hold all
// of it. The model is then of the slowest stretch of steps, or of a snapshot's end.
absl::StatusOr<JobModel> BuildModel(trace::CaptureReader& reader, std::unique_ptr<Records> records);

// Reads these workers again, and gives them all the room that `whole` had to share among all.
absl::StatusOr<JobModel> BuildModelOf(std::vector<size_t> workers, trace::CaptureReader& reader,
                                      std::unique_ptr<Records> whole);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_BUILD_MODEL_H_
