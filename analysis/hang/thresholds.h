// Every threshold of hang detection, and how long a given worker may make no progress before that
// counts as a hang. docs/guides/hang.md explains them to users.

#ifndef PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_
#define PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_

#include <cstddef>
#include <cstdint>

#include "trace/model/capture_info.h"

namespace profctl::analysis {

// How long a stall must last.

// For evidence that proves a hang by itself, such as a mismatch or a cycle. It is far more than the
// time between the workers' snapshots.
inline constexpr int64_t kConclusiveNs = 1'000'000'000;
// For anything else, however short the steps are. A busy host can pause a process for a second.
inline constexpr int64_t kMinThresholdNs = 2'000'000'000;
// For a culprit that computes or sleeps, or whose threads are unknown. It needs nobody's help to go
// on, so it gets twice as long. With more, an endless loop would not be named within 5 s.
inline constexpr int64_t kMayReturnNs = 2 * kMinThresholdNs;
// For a culprit that is seen to save or evaluate, which can take minutes in a job with no history
// of it. This is half of PyTorch's timeout for NCCL, so the finding comes before the job is killed.
inline constexpr int64_t kLongTaskNs = 300'000'000'000;
// For a job with no earlier step or collective. Its ranks start seconds apart.
inline constexpr int64_t kWithoutHistoryNs = 10'000'000'000;
// The most for a wait in the second step. The first may have compiled for minutes, and so says
// little about the rest.
inline constexpr int64_t kMostAfterFirstStepNs = 30'000'000'000;

// How a stall compares with the job's own steps.

// So many first steps compile and fill caches, and are left out of the history.
inline constexpr size_t kHistoryWarmUpSteps = 3;
// Data of uneven size makes a step up to twice the median, so a hang is beyond that.
inline constexpr double kTimesMedianStep = 3;
// A pause that recurs, such as a checkpoint, varies by less than this from one time to the next.
inline constexpr double kTimesLongestStep = 1.5;

// What counts as progress.

// A span that began this recently shows that its thread still moves on.
inline constexpr int64_t kFreshSpanNs = 1'000'000'000;
// A late rank that entered a step or collective within this share of the threshold still advances.
// It is under 1 so that ranks that stopped for one reason, a moment apart, are reported together.
inline constexpr double kAdvancingShare = 0.5;
// A span that has been open for this share of the stall is the place. Younger ones inside it are
// iterations of a loop.
inline constexpr double kPlaceShare = 0.5;
// Marks this close together belong to one call, so the rank has done nothing since the first.
inline constexpr int64_t kSameCallNs = 1'000'000;
// A rank that marked something this long after it entered a collective is not blocked in it.
inline constexpr int64_t kMovedOnNs = 1'000'000'000;
// A dump that is this much older than the last one came from a cause, and not from the launcher
// ending the whole job.
inline constexpr int64_t kDiedFirstNs = 1'000'000'000;

// Members with more than this share on their side are taken to be right, and the rest are blamed.
inline constexpr double kMajorityShare = 0.5;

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

// `factor` times `ns`. The product must fit.
constexpr int64_t Scaled(int64_t ns, double factor) {
  return static_cast<int64_t>(static_cast<double>(ns) * factor);
}

constexpr bool IsMostOf(size_t part, size_t whole) {
  return static_cast<double>(part) > kMajorityShare * static_cast<double>(whole);
}

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_THRESHOLDS_H_
