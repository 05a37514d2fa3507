// The flags that say how a subcommand prints its result and exits.

#ifndef PROFCTL_CLIENT_CLI_RESULT_FLAGS_H_
#define PROFCTL_CLIENT_CLI_RESULT_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "client/cli/flag_set.h"

namespace profctl::cli {

// The most steps that a flag may count.
inline constexpr uint32_t kMaxSteps = 1'000'000;

struct ResultFlags {
  bool json = false;
  bool allow_partial = false;
  uint32_t top = 15;
  bool tables = false;
  std::string group_by = "op";
  std::string sort = "self";
  uint32_t skip_steps = 0;
  std::optional<std::string> step_span;
};

// Adds --allow-partial.
void AddPartialFlag(FlagSet& set, ResultFlags& flags);
// Adds --json and --allow-partial.
void AddResultFlags(FlagSet& set, ResultFlags& flags);
// Adds --top.
void AddTopFlag(FlagSet& set, ResultFlags& flags);
// Adds --step-span.
void AddStepSpanFlag(FlagSet& set, ResultFlags& flags);
// Adds --step-span and --skip-steps, for a subcommand that reads captures.
void AddStepFlags(FlagSet& set, ResultFlags& flags);
// Adds all of the flags but those two.
void AddSummaryFlags(FlagSet& set, ResultFlags& flags);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_RESULT_FLAGS_H_
