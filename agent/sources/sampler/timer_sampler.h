// Samples without perf events: each thread has a timer on its own CPU time, which sends
// it a real-time signal. Such a timer never fires for a thread that sleeps, and since Linux 5.10 it
// fires only on the way back to user space, so it interrupts no system call.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_TIMER_SAMPLER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_TIMER_SAMPLER_H_

#include <memory>
#include <string_view>

#include "agent/sources/sampler/sampling_plan.h"
#include "agent/sources/source.h"

namespace profctl::agent {

// `why` says why perf events are not used. The source's note begins with it.
absl::StatusOr<std::unique_ptr<Source>> StartTimerSampler(const SamplingPlan& plan,
                                                          std::string_view why);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_TIMER_SAMPLER_H_
