// Says where a suspect's time goes and why, by comparing the spans and samples of some of its slow
// steps with those of usual ones.

#ifndef PROFCTL_ANALYSIS_VERDICT_EXPLAIN_H_
#define PROFCTL_ANALYSIS_VERDICT_EXPLAIN_H_

#include <vector>

#include "absl/status/status.h"
#include "analysis/verdict/milestones.h"
#include "analysis/verdict/schedule.h"
#include "analysis/verdict/suspect.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// Fills in each finding's span, cause and function.
absl::Status Explain(trace::CaptureReader& reader, const Milestones& milestones,
                     const Schedule& schedule, std::vector<Suspect>& suspects);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_EXPLAIN_H_
