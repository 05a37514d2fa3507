// Splits the mean step along its critical path, which goes through whichever host, GPU stream or
// collective the rest was waiting for.

#ifndef PROFCTL_ANALYSIS_ADVICE_BREAKDOWN_H_
#define PROFCTL_ANALYSIS_ADVICE_BREAKDOWN_H_

#include <span>

#include "analysis/advice.h"
#include "analysis/advice/host_use.h"
#include "analysis/model/job_model.h"

namespace profctl::analysis {

// `hosts` has an entry for each row.
Breakdown BreakDown(const JobModel& model, std::span<const HostUse> hosts);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_ADVICE_BREAKDOWN_H_
