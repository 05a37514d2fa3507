#include "agent/sources/sampler.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/sources/ended_threads.h"
#include "agent/sources/perf_sampler.h"
#include "agent/sources/sampling_plan.h"
#include "agent/sources/timer_sampler.h"

namespace profctl::agent {

absl::StatusOr<std::unique_ptr<Source>> StartSampler(const SourceOptions& options) {
  if (access("/proc/thread-self/maps", F_OK) != 0) {
    return absl::UnavailableError("threads and their code cannot be found without /proc");
  }
  constexpr uint32_t kMaxHz = 1000;
  const SamplingPlan plan{.period_ns = 1'000'000'000 / std::clamp(options.sample_hz, 1U, kMaxHz),
                          .copy_bytes = options.memory_bytes / 16 * 13,
                          .cache_bytes = options.memory_bytes / 16 * 3};
  absl::StatusOr<std::unique_ptr<Source>> sampler = StartPerfSampler(plan);
  if (!sampler.ok()) sampler = StartTimerSampler(plan, sampler.status().message());
  if (!sampler.ok()) return sampler;
  return WithEndedThreads(*std::move(sampler), plan.period_ns);
}

}  // namespace profctl::agent
