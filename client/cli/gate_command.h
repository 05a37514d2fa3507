// The subcommands diff and check, which compare a run with earlier ones and with budgets.

#ifndef PROFCTL_CLIENT_CLI_GATE_COMMAND_H_
#define PROFCTL_CLIENT_CLI_GATE_COMMAND_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace profctl::cli {

struct GateFlags {
  std::vector<std::string> baselines;
  std::optional<std::string> max_regression;
  std::optional<std::string> max_step_p99;
  std::vector<std::string> max_ops;
  std::optional<std::string> max_memory;
  std::optional<std::string> max_straggler_cost;
  std::optional<std::string> markdown;
  std::optional<std::string> junit;
};

// `paths` are the baselines and then the new run. Uses `markdown` alone.
ExitCode RunDiff(const std::vector<std::string>& paths, const GateFlags& flags,
                 const ResultFlags& result);

ExitCode RunCheck(const std::string& path, const GateFlags& flags, const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_GATE_COMMAND_H_
