// How long a worker may make no progress before that counts as a hang. The thresholds come from the
// worker's own recent steps.

#ifndef PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_
#define PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_

#include <cstdint>

#include "trace/model/capture_info.h"

namespace profctl::analysis {

// The threshold for evidence that proves a hang by itself, such as a mismatch or a cycle. It is far
// more than the time between the workers' snapshots.
inline constexpr int64_t kConclusiveNs = 1'000'000'000;
inline constexpr int64_t kMinThresholdNs = 2'000'000'000;

struct HangThresholds {
  int64_t silence_ns = 0;  // For a wait for a rank whose address does not answer.
  int64_t wait_ns = 0;     // For any other wait.
  int64_t step_ns = 0;     // For a step in which nobody waits.
};

// `awaited` is the collective that the worker is in, or null.
HangThresholds ThresholdsOf(const trace::WorkerInfo& worker, const trace::Milestone* awaited);

// The time since the worker last entered or left a step or a collective, or kMaxTimeNs if it never
// has.
int64_t StalledNs(const trace::WorkerInfo& worker);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_
