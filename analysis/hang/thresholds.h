// How long a given worker may make no progress before that counts as a hang.

#ifndef PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_
#define PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_

#include <cstddef>
#include <cstdint>

#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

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

constexpr bool IsMostOf(size_t part, size_t whole) {
  return static_cast<double>(part) > kMajorityShare * static_cast<double>(whole);
}

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_
