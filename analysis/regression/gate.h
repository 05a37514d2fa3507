// Checks a run against earlier ones and against budgets. docs/guides/ci.md gives the rules.
//
//   GateResult result = Check(baselines, run, {.max_regression = 0.05});
//   if (result.outcome() == Outcome::kFailed) ...

#ifndef PROFCTL_ANALYSIS_REGRESSION_GATE_H_
#define PROFCTL_ANALYSIS_REGRESSION_GATE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/regression/comparison.h"
#include "analysis/regression/run.h"
#include "analysis/regression/statistics.h"

namespace profctl::analysis {

struct Limits {
  double max_regression = 0.05;  // A fraction. It applies if there is a baseline.
  std::optional<double> step_p99_ns;
  std::vector<std::pair<std::string, double>> op_ns;
  std::optional<double> memory_bytes;
  std::optional<double> straggler_ns;
  std::optional<double> straggler_share;  // A fraction of the mean step.
};

// The words for an Outcome, in the same order.
inline constexpr std::string_view kOutcomeNames[] = {"passed", "inconclusive", "unmeasured",
                                                     "failed"};

// Text here holds the job's names: escape it for wherever it is shown.
struct CheckResult {
  std::string name;
  Outcome outcome = Outcome::kUnmeasured;
  std::string message;
  std::optional<double> value;
  std::optional<double> limit;
};

struct GateResult {
  struct Input {
    std::string path;
    int64_t workers = 0;
    int64_t steps = 0;
  };

  bool is_check = false;
  Input run;
  std::vector<Input> baselines;
  std::optional<Comparison> comparison;
  // A diff has only the checks of its input, and only those that do not pass.
  std::vector<CheckResult> checks;
  std::vector<std::string> notes;

  // The worst outcome among the checks.
  Outcome outcome() const;
};

GateResult Diff(std::span<const Run> baselines, const Run& run);

GateResult Check(std::span<const Run> baselines, const Run& run, const Limits& limits);

// "+1.20 ms", and "+4.2%" for a fraction.
std::string FormatDurationChange(double ns);
std::string FormatShareChange(double share);

// "load_batch +20.1 ms on rank 2, forward +1.20 ms"
std::string ListCulprits(std::span<const Culprit> culprits);

// Rounds to an integer, and saturates where that would overflow.
int64_t Whole(double value);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_REGRESSION_GATE_H_
