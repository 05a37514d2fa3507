// Says where a step's time goes, and what to try.

#ifndef PROFCTL_ANALYSIS_ADVICE_ADVISE_H_
#define PROFCTL_ANALYSIS_ADVICE_ADVISE_H_

#include "analysis/advice.h"
#include "analysis/model/job_model.h"

namespace profctl::analysis {

// The model must have a step.
// `transfer_ns` of the hosts' work in a step stands for transfers.
StepAccount Advise(const JobModel& model, int64_t transfer_ns = 0);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_ADVICE_ADVISE_H_
