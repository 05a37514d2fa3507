// What the workers' histories add to a verdict on their step summaries.

#ifndef PROFCTL_ANALYSIS_STEPS_HISTORY_H_
#define PROFCTL_ANALYSIS_STEPS_HISTORY_H_

#include <cstddef>
#include <vector>

#include "analysis/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

// The few workers whose histories AddHistory needs.
std::vector<size_t> ChooseForHistory(const Verdict& verdict);

// Says when each finding began, and whether the job has slowed against its own past.
void AddHistory(const trace::CaptureInfo& info, Verdict& verdict);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_STEPS_HISTORY_H_
