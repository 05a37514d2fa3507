// The source of each GPU's use, clocks, power, temperature, memory and throttle reasons.
// docs/reference/sources.md has what it records and its limits.

#ifndef PROFCTL_AGENT_SOURCES_NVML_NVML_SOURCE_H_
#define PROFCTL_AGENT_SOURCES_NVML_NVML_SOURCE_H_

#include <memory>

#include "agent/sources/source.h"

namespace profctl::agent {

// A process has one at a time.
absl::StatusOr<std::unique_ptr<Source>> StartNvml(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_NVML_NVML_SOURCE_H_
