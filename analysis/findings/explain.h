// Finds where a suspect's extra time goes and why, by reading some of its steps again and comparing
// them with ordinary ones.

#ifndef PROFCTL_ANALYSIS_FINDINGS_EXPLAIN_H_
#define PROFCTL_ANALYSIS_FINDINGS_EXPLAIN_H_

#include <vector>

#include "absl/status/status.h"
#include "analysis/findings/search.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// Does what CaptureReader::Read does.
using ReadEvents = absl::FunctionRef<absl::Status(
    const trace::Selection&, absl::FunctionRef<absl::Status(const trace::EventBatch&)>)>;

// Sets each finding's place, cause and times.
absl::Status Explain(ReadEvents read, const JobModel& model, std::vector<Suspect>& suspects);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_EXPLAIN_H_
