// What either method of sampling is asked to do.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLING_PLAN_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLING_PLAN_H_

#include <cstddef>
#include <cstdint>

namespace profctl::agent {

struct SamplingPlan {
  int64_t period_ns = 0;   // In each thread's CPU time.
  size_t copy_bytes = 0;   // For copies of stacks that wait for the drain.
  size_t cache_bytes = 0;  // For names and unwind rules.
};

// How many of the threads that are not being sampled have their CPU time read in one pass.
inline constexpr size_t kPollsPerPass = 256;

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLING_PLAN_H_
