#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/cli/commands.h"
#include "client/cli/comparison.h"
#include "client/cli/values.h"

namespace profctl::cli {
namespace {

struct CheckFlags {
  std::string path;
  std::vector<std::string> baselines;
  std::optional<std::string> max_regression;
  std::optional<std::string> max_step_p99;
  std::vector<std::string> max_ops;
  std::optional<std::string> max_memory;
  std::optional<std::string> max_straggler_cost;
  ComparisonFlags comparison;
};

// A bare 20 would be 20 s, which no op exceeds, so the check would never fail.
absl::StatusOr<double> ParseBudgetNs(std::string_view flag, std::string_view text) {
  ASSIGN_OR_RETURN(const int64_t ns, ParseDurationNs(flag, text, /*allow_zero=*/true));
  if (ns > 0 && !absl::ascii_isalpha(absl::StripAsciiWhitespace(text).back())) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " '", text, "' needs a unit, as in 20ms or 1.5s"));
  }
  return static_cast<double>(ns);
}

absl::StatusOr<analysis::Limits> ReadLimits(const CheckFlags& flags) {
  analysis::Limits limits;
  absl::Status status;
  const auto take = [&status](const absl::StatusOr<double>& value) {
    status.Update(value.status());
    return value.value_or(0);
  };
  if (flags.max_regression) {
    limits.max_regression = take(ParseShare("--max-regression", *flags.max_regression));
    if (flags.baselines.empty()) {
      return absl::InvalidArgumentError("--max-regression needs a --baseline to compare with");
    }
  }
  if (flags.max_step_p99) {
    limits.step_p99_ns = take(ParseBudgetNs("--max-step-p99", *flags.max_step_p99));
  }
  for (const std::string& budget : flags.max_ops) {
    const size_t equals = budget.rfind('=');
    if (equals == std::string::npos || equals == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("--max-op '", budget, "' is not a name and a time, as forward=20ms"));
    }
    limits.op_ns.emplace_back(budget.substr(0, equals),
                              take(ParseBudgetNs("--max-op", budget.substr(equals + 1))));
  }
  if (flags.max_memory) limits.memory_bytes = take(ParseBytes("--max-memory", *flags.max_memory));
  if (const auto& cost = flags.max_straggler_cost; cost && cost->find('%') != std::string::npos) {
    limits.straggler_share = take(ParseShare("--max-straggler-cost", *cost));
  } else if (cost) {
    limits.straggler_ns = take(ParseBudgetNs("--max-straggler-cost", *cost));
  }
  RETURN_IF_ERROR(status);
  if (flags.baselines.empty() && !flags.max_step_p99 && flags.max_ops.empty() &&
      !flags.max_memory && !flags.max_straggler_cost) {
    return absl::InvalidArgumentError(
        "there is nothing to check; give a --baseline, or a budget such as --max-step-p99");
  }
  return limits;
}

ExitCode RunCheck(const CheckFlags& flags) {
  const absl::StatusOr<analysis::Limits> limits = ReadLimits(flags);
  if (!limits.ok()) return Fail(limits.status(), ExitCode::kUsage);
  std::vector<std::string> paths = flags.baselines;
  paths.push_back(flags.path);
  return CompareRuns(paths, &*limits, flags.comparison);
}

}  // namespace

Runner DefineCheck(FlagSet& set) {
  auto& flags = set.New<CheckFlags>();
  set.Text("FILE", flags.path, "", "A capture or a saved summary").Required();
  set.List("--baseline", flags.baselines, "FILE",
           "Captures or saved summaries to compare with. Several show how much runs differ");
  set.Text("--max-regression", flags.max_regression, "N%",
           "How much longer the mean step may be than the baseline's (default 5%)");
  set.Text("--max-step-p99", flags.max_step_p99, "TIME",
           "A budget for the 99th percentile of step time, on every worker");
  set.Repeated("--max-op", flags.max_ops, "NAME=TIME",
               "A budget for an op's time in a step, as forward=20ms. May be repeated");
  set.Text("--max-memory", flags.max_memory, "SIZE",
           "A budget for every allocator's peak, as 512MiB or 2GB");
  set.Text("--max-straggler-cost", flags.max_straggler_cost, "TIME|N%",
           "A budget for what slow ranks cost a step");
  set.Text("--junit", flags.comparison.junit, "FILE", "Also write the result as JUnit XML");
  AddComparisonFlags(set, flags.comparison);
  return [&flags] { return RunCheck(flags); };
}

}  // namespace profctl::cli
