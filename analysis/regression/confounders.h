// What, other than the job's code, can explain a change in step time or hide one. The interval of a
// Change covers only the noise within the runs. docs/guides/ci.md gives the rules.

#ifndef PROFCTL_ANALYSIS_REGRESSION_CONFOUNDERS_H_
#define PROFCTL_ANALYSIS_REGRESSION_CONFOUNDERS_H_

#include <span>
#include <string>

#include "analysis/regression/run.h"
#include "analysis/regression/statistics.h"

namespace profctl::analysis {

// Returns why JudgeChange(step, limit), which is a pass or a failure, cannot be trusted, with the
// next step. Empty if it can. There is at least one baseline.
std::string FindConfounder(std::span<const Run> baselines, const Run& run, const Change& step,
                           double limit);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_REGRESSION_CONFOUNDERS_H_
