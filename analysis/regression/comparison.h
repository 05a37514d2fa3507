// What changed in a step from some runs of a job to another, and which spans are behind that.

#ifndef PROFCTL_ANALYSIS_REGRESSION_COMPARISON_H_
#define PROFCTL_ANALYSIS_REGRESSION_COMPARISON_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/regression/run.h"
#include "analysis/regression/statistics.h"

namespace profctl::analysis {

struct OpChange {
  std::string name;
  bool collective = false;
  Change self_ns;
};

struct Culprit {
  std::string name;
  std::string worker;    // Empty unless it is one worker's.
  double change_ns = 0;  // The change in its self time per step, or in a rotating straggler's cost.
};

struct Comparison {
  Change step_ns;
  Change between_ns;
  // The step and the gap before it where the gap grew beyond noise, and otherwise the step.
  Change judged_ns;
  bool judges_gap = false;
  std::optional<Change> memory_bytes;  // If every run has a peak.
  std::vector<OpChange> ops;           // By the size of the change, the largest first.
  // In the same order. Empty unless the step is longer beyond noise.
  std::vector<Culprit> culprits;
};

// There is at least one baseline, and every run has a step.
Comparison Compare(std::span<const Run> baselines, const Run& run);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_REGRESSION_COMPARISON_H_
