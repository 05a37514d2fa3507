// Spaces a thread's looks at the job so that they take at most a share of a core. Only that thread
// may use it.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_LOOK_PACER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_LOOK_PACER_H_

#include <algorithm>
#include <cstdint>
#include <random>
#include <utility>

#include "base/system_clock.h"

namespace profctl::agent {

class LookPacer {
 public:
  LookPacer(double shortest_ns, double share) : shortest_ns_(shortest_ns), share_(share) {}

  // Call it once before each look. All the thread's CPU time since the last call counts.
  int64_t NextPauseNs() {
    const int64_t before_ns = std::exchange(cpu_ns_, ReadClockNs(CLOCK_THREAD_CPUTIME_ID));
    // The first look sets things up.
    if (++calls_ > 2) {
      const double cost_ns = std::min(static_cast<double>(cpu_ns_ - before_ns), kDearestLookNs);
      mean_cost_ns_ += (cost_ns - mean_cost_ns_) / kAveragedLooks;
    }
    // Regular looks could keep step with a loop of the job's.
    const double jitter = std::uniform_real_distribution(0.5, 1.5)(random_);
    return static_cast<int64_t>(std::max(shortest_ns_, mean_cost_ns_ / share_) * jitter);
  }

 private:
  // Dearer looks index a library's symbols or the host's processes, which is done once.
  static constexpr double kDearestLookNs = 2'000'000;
  // If each look's own cost set the next pause, shallow stacks would be seen more often than deep.
  static constexpr double kAveragedLooks = 16;

  const double shortest_ns_;
  const double share_;
  std::minstd_rand random_{static_cast<uint32_t>(MonotonicNs())};
  int64_t calls_ = 0;
  int64_t cpu_ns_ = 0;
  double mean_cost_ns_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_LOOK_PACER_H_
