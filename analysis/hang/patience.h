// How long a worker may stand still before that is a hang, by its own recent past.

#ifndef PROFCTL_ANALYSIS_HANG_PATIENCE_H_
#define PROFCTL_ANALYSIS_HANG_PATIENCE_H_

#include <cstdint>

#include "trace/model/capture_info.h"

namespace profctl::analysis {

// For what proves a hang by itself. It is far more than the workers' snapshots are apart.
inline constexpr int64_t kProofNs = 1'000'000'000;
inline constexpr int64_t kLeastPatienceNs = 2'000'000'000;

struct Patience {
  int64_t silence_ns = 0;  // For a wait for a rank whose address does not answer.
  int64_t wait_ns = 0;     // For any other wait.
  int64_t step_ns = 0;     // For a step in which nobody waits.
};

// `awaited` is the collective that it is in, or null.
Patience PatienceOf(const trace::WorkerInfo& worker, const trace::Milestone* awaited);

// Since it last entered or left a step or a collective. The most there is, if it never has.
int64_t StillNs(const trace::WorkerInfo& worker);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_PATIENCE_H_
