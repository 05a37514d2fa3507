// Samples with perf events. The kernel copies a thread's registers and stack into that thread's
// ring, so no code runs on the job's threads and no signal is sent.
//
// Rings are too large for thousands of threads to have one each. They pass from threads that are
// idle to threads that run.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_PERF_SAMPLER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_PERF_SAMPLER_H_

#include <memory>

#include "agent/sources/sampler/sampling_plan.h"
#include "agent/sources/source.h"

namespace profctl::agent {

// An error says why perf events cannot be used.
absl::StatusOr<std::unique_ptr<Source>> StartPerfSampler(const SamplingPlan& plan);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_PERF_SAMPLER_H_
