// The lanes of a worker whose kernels were recorded: its host, and each of its GPU streams.
//
// A kernel depends on its launch and on the kernel before it on its stream. A capture does not say
// which streams wait for which, so a kernel that started late also depends on the work that ended
// meanwhile.

#ifndef PROFCTL_ANALYSIS_MODEL_KERNEL_LANES_H_
#define PROFCTL_ANALYSIS_MODEL_KERNEL_LANES_H_

#include <cstddef>
#include <vector>

#include "analysis/model/job_model.h"
#include "analysis/model/joins.h"

namespace profctl::analysis {

// Returns the last node of each lane.
std::vector<NodeId> AddKernelLanes(size_t row, JobModel& model, Joins& joins);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_KERNEL_LANES_H_
