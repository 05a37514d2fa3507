// The source of counters about the whole process: CPU, memory, page faults, disk, network and
// cgroup throttling. docs/reference/sources.md lists them.

#ifndef PROFCTL_AGENT_SOURCES_COUNTERS_COUNTERS_H_
#define PROFCTL_AGENT_SOURCES_COUNTERS_COUNTERS_H_

#include <memory>

#include "agent/sources/source.h"

namespace profctl::agent {

absl::StatusOr<std::unique_ptr<Source>> StartCounters(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_COUNTERS_COUNTERS_H_
