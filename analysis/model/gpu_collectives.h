// Settles what a worker's collectives are where its GPU runs them. The host's calls, the library's
// events and the kernels each tell a part.

#ifndef PROFCTL_ANALYSIS_MODEL_GPU_COLLECTIVES_H_
#define PROFCTL_ANALYSIS_MODEL_GPU_COLLECTIVES_H_

#include <cstddef>

#include "analysis/model/records.h"

namespace profctl::analysis {

// Sorts the GPU work of the worker at `index` by launch, and leaves one record for each collective.
// The steps at the capture's end that the GPU had not finished are dropped. Its steps and
// collectives must be in order of time.
void ResolveGpuCollectives(size_t index, Records& records);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_GPU_COLLECTIVES_H_
