// The source of sampled stacks: by perf events where they are allowed, and otherwise by the
// threads' CPU clocks. Neither method sends a signal or runs code on the job's threads.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLER_H_

#include <memory>

#include "agent/sources/source.h"

namespace profctl::agent {

absl::StatusOr<std::unique_ptr<Source>> StartSampler(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLER_H_
