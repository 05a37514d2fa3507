// Comes to a verdict on a job model. It reads again only the few steps that explain a finding.

#ifndef PROFCTL_ANALYSIS_FINDINGS_DIAGNOSIS_H_
#define PROFCTL_ANALYSIS_FINDINGS_DIAGNOSIS_H_

#include <span>

#include "absl/status/statusor.h"
#include "analysis/findings/search.h"
#include "analysis/hang/hangs.h"
#include "analysis/model/job_model.h"
#include "analysis/verdict.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {

// Runs the table of detectors. Search explains the last argument.
std::vector<Suspect> FindSuspects(const JobModel& model, const std::vector<Peers>& groups,
                                  bool trusts_estimates);

// `activity` has an entry for each worker.
absl::StatusOr<Verdict> Diagnose(const JobModel& model, std::span<const Activity> activity,
                                 trace::CaptureReader& reader);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_DIAGNOSIS_H_
