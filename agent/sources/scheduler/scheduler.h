// The source that says when each thread was preempted or blocked. It reads the kernel's records of
// context switches. Where those are forbidden, only each step's totals are estimated.
//
// It is part of every default capture, so it never counts a drop. A thread that it cannot follow is
// marked as not scheduled, and its spans are not split into running, preempted and blocked.

#ifndef PROFCTL_AGENT_SOURCES_SCHEDULER_SCHEDULER_H_
#define PROFCTL_AGENT_SOURCES_SCHEDULER_SCHEDULER_H_

#include <memory>

#include "agent/sources/source.h"

namespace profctl::agent {

absl::StatusOr<std::unique_ptr<Source>> StartScheduler(const SourceOptions& options);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SCHEDULER_SCHEDULER_H_
