// What diff and check share: they compare runs, write the result in each format that was asked for,
// and exit by its outcome.

#ifndef PROFCTL_CLIENT_CLI_COMPARISON_H_
#define PROFCTL_CLIENT_CLI_COMPARISON_H_

#include <optional>
#include <span>
#include <string>

#include "analysis/regression/gate.h"
#include "client/cli/result_flags.h"

namespace profctl::cli {

struct ComparisonFlags {
  std::optional<std::string> markdown;
  std::optional<std::string> junit;
  bool force = false;
  ResultFlags result;
};

// Adds all of the flags but --junit, which only check has.
void AddComparisonFlags(FlagSet& set, ComparisonFlags& flags);

// `paths` are the baselines and then the new run. `limits` is null for a diff.
ExitCode CompareRuns(std::span<const std::string> paths, const analysis::Limits* limits,
                     const ComparisonFlags& flags);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_COMPARISON_H_
