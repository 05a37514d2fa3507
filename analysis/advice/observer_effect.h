// By how much the capture itself slowed the job. A worker keeps the times of its last steps while
// nothing records, and gives them when a capture starts.

#ifndef PROFCTL_ANALYSIS_ADVICE_OBSERVER_EFFECT_H_
#define PROFCTL_ANALYSIS_ADVICE_OBSERVER_EFFECT_H_

#include <optional>

#include "analysis/model/job_model.h"

namespace profctl::analysis {

// The steps in the capture over those just before it. Nothing if either are too few.
std::optional<double> MeasureObserverEffect(const JobModel& model);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_ADVICE_OBSERVER_EFFECT_H_
