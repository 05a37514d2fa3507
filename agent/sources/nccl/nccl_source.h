// The source of collectives' times on the GPU, from NCCL's profiler plugin.
// docs/reference/sources.md has what it records and its limits.

#ifndef PROFCTL_AGENT_SOURCES_NCCL_NCCL_SOURCE_H_
#define PROFCTL_AGENT_SOURCES_NCCL_NCCL_SOURCE_H_

#include <memory>

#include "agent/sources/source.h"

namespace profctl::agent {

// A process has one at a time.
absl::StatusOr<std::unique_ptr<Source>> StartNccl(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_NCCL_NCCL_SOURCE_H_
