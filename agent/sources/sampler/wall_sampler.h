// The source of wall samples, which are part of the default capture. It looks at random intervals,
// and less often where looking is dear, so as to stay under 1% of a core.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_WALL_SAMPLER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_WALL_SAMPLER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "agent/sources/source.h"

namespace profctl::agent {

absl::StatusOr<std::unique_ptr<Source>> StartWallSampler(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_WALL_SAMPLER_H_
