#include "analysis/hang/thresholds.h"

#include <algorithm>
#include <vector>

#include "trace/chunk/chunk_format.h"

namespace profctl::analysis {
namespace {

// A file may claim any length for a step. Multiples of this one still fit.
constexpr int64_t kLongestNs = trace::kMaxTimeNs / 4;

// Leaves out the job's first steps, which compile and fill caches, unless there are no others.
std::vector<int64_t> UsualIntervals(const trace::WorkerInfo& worker,
                                    const trace::Milestone* awaited) {
  std::vector<int64_t> intervals = worker.recent_step_ns;
  if (!intervals.empty()) {
    const uint64_t all = std::max<uint64_t>(worker.steps_entered, intervals.size() + 1) - 1;
    const uint64_t forgotten = all - intervals.size();
    const uint64_t warm_up = std::min<uint64_t>(kHistoryWarmUpSteps, all / 2);
    if (warm_up > forgotten) {
      intervals.erase(intervals.begin(), intervals.begin() + static_cast<int>(warm_up - forgotten));
    }
  } else if (worker.step && worker.step->longest_interval_ns > 0) {
    intervals = {worker.step->longest_interval_ns};
  } else if (awaited != nullptr && awaited->longest_interval_ns > 0) {
    intervals = {awaited->longest_interval_ns};
  }
  return intervals;
}

}  // namespace

HangThresholds ThresholdsOf(const trace::WorkerInfo& worker, const trace::Milestone* awaited) {
  std::vector<int64_t> intervals = UsualIntervals(worker, awaited);
  if (intervals.empty()) return {kMinThresholdNs, kWithoutHistoryNs, trace::kMaxTimeNs};
  std::ranges::sort(intervals);
  const int64_t median_ns =
      std::clamp<int64_t>(intervals[(intervals.size() - 1) / 2], 0, kLongestNs);
  const int64_t longest_ns = std::clamp<int64_t>(intervals.back(), 0, kLongestNs);
  const int64_t unusual_ns = Scale(longest_ns, kTimesLongestStep);
  const int64_t step_ns =
      std::max({kMinThresholdNs, Scale(median_ns, kTimesMedianStep), unusual_ns});
  const int64_t wait_ns =
      worker.steps_entered == 2 ? std::min(step_ns, kMostAfterFirstStepNs) : step_ns;
  return {std::clamp(unusual_ns, kConclusiveNs, wait_ns), wait_ns, step_ns};
}

int64_t StalledNs(const trace::WorkerInfo& worker) {
  const auto since = [](const trace::Milestone& each) {
    return each.inside ? each.age_ns : each.exit_age_ns;
  };
  int64_t stalled_ns = worker.step ? since(*worker.step) : trace::kMaxTimeNs;
  for (const trace::Milestone& each : worker.collectives)
    stalled_ns = std::min(stalled_ns, since(each));
  return std::clamp<int64_t>(stalled_ns, 0, trace::kMaxTimeNs);
}

}  // namespace profctl::analysis
