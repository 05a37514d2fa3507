// Splits each worker's steps into its own time, waiting and transfer.

#ifndef PROFCTL_ANALYSIS_MODEL_STEP_TIMES_H_
#define PROFCTL_ANALYSIS_MODEL_STEP_TIMES_H_

#include <cstddef>

#include "analysis/model/job_model.h"
#include "analysis/verdict.h"

namespace profctl::analysis {

// A worker with communication kernels is measured on its GPU's timeline: a step ends with the last
// work that it launched, and a collective counts only while the GPU computes nothing.
WorkerSteps MeasureSteps(const JobModel& model, size_t row);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_STEP_TIMES_H_
