// Samples without perf events. A thread of the agent reads the CPU clocks of the job's threads at
// irregular ticks. When it finds one computing that has used a period of CPU time, that time
// becomes a sample with the thread's Python frames.
//
// Only a signal could get the registers of a running thread, and a signal can kill a job that has a
// small stack, waits for signals or resets its handlers. So these samples have no native frames.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_CLOCK_SAMPLER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_CLOCK_SAMPLER_H_

#include <memory>
#include <string_view>

#include "agent/sources/sampler/sampling_plan.h"
#include "agent/sources/source.h"

namespace profctl::agent {

// `why` says why perf events are not used. The source's note begins with it.
absl::StatusOr<std::unique_ptr<Source>> StartClockSampler(const SamplingPlan& plan,
                                                          std::string_view why);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_CLOCK_SAMPLER_H_
