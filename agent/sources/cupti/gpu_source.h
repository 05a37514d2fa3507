// The source of GPU kernels, copies, runtime and driver calls and NVTX ranges, through CUPTI's
// activity API. docs/reference/sources.md has what it records and its limits.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_GPU_SOURCE_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_GPU_SOURCE_H_

#include <memory>

#include "agent/sources/source.h"

namespace profctl::agent {

// With `options.with_all`, it fails with no message unless the process has CUDA's driver loaded.
absl::StatusOr<std::unique_ptr<Source>> StartGpu(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_GPU_SOURCE_H_
