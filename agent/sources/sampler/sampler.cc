#include "agent/sources/sampler/sampler.h"

#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/sources/sampler/clock_sampler.h"
#include "agent/sources/sampler/ended_threads.h"
#include "agent/sources/sampler/perf_sampler.h"
#include "agent/sources/sampler/sampling_plan.h"

namespace profctl::agent {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartSampler(const SourceOptions& options) {
  if (access("/proc/thread-self/maps", F_OK) != 0) {
    return absl::UnavailableError("threads and their code cannot be found without /proc");
  }
  constexpr uint32_t kMaxHz = 1000;
  const SamplingPlan plan{.period_ns = kSecondNs / std::clamp(options.sample_hz, 1U, kMaxHz),
                          .copy_bytes = options.memory_bytes / 16 * 13,
                          .cache_bytes = options.memory_bytes / 16 * 3};
  absl::StatusOr<std::unique_ptr<Source>> sampler = StartPerfSampler(plan);
  if (!sampler.ok()) {
    const std::string no_perf =
        absl::StrCat("perf events are not available (", sampler.status().message(), ")");
    sampler = StartClockSampler(plan, no_perf);
    if (!sampler.ok()) {
      return absl::UnavailableError(absl::StrCat(no_perf, ", and ", sampler.status().message()));
    }
  }
  return WithEndedThreads(*std::move(sampler), plan.period_ns);
}

}  // namespace profctl::agent
