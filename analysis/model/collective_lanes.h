// The lanes of a worker whose kernels were not recorded.
//
// Where the communication library gives each collective's times on the GPU, the GPU's other work is
// what delays their starts and the host's waits. Where nothing does, a wait for the GPU depends on
// the members' calls of the collectives before it, and the rest of it is unknown.

#ifndef PROFCTL_ANALYSIS_MODEL_COLLECTIVE_LANES_H_
#define PROFCTL_ANALYSIS_MODEL_COLLECTIVE_LANES_H_

#include <cstddef>
#include <vector>

#include "analysis/model/job_model.h"
#include "analysis/model/joins.h"

namespace profctl::analysis {

// Returns the last node of each lane.
std::vector<NodeId> AddCollectiveLanes(size_t row, JobModel& model, Joins& joins);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_COLLECTIVE_LANES_H_
