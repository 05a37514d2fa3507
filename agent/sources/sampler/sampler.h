// The source of sampled stacks: by perf events where they are allowed, and by timers where they are
// not or where there are Python frames to read.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLER_H_

#include <memory>

#include "agent/sources/source.h"

namespace profctl::agent {

absl::StatusOr<std::unique_ptr<Source>> StartSampler(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLER_H_
