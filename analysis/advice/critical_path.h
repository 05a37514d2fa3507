// The work that a job's steps waited for, through its hosts, GPUs and collectives.

#ifndef PROFCTL_ANALYSIS_ADVICE_CRITICAL_PATH_H_
#define PROFCTL_ANALYSIS_ADVICE_CRITICAL_PATH_H_

#include <span>
#include <vector>

#include "analysis/advice.h"
#include "analysis/advice/host_use.h"
#include "analysis/model/job_model.h"

namespace profctl::analysis {

struct CriticalPath {
  Breakdown breakdown;
  std::vector<PathLeg> legs;  // In order of time.
};

// `hosts` has one for each of the model's rows.
CriticalPath FollowCriticalPath(const JobModel& model, std::span<const HostUse> hosts);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_ADVICE_CRITICAL_PATH_H_
