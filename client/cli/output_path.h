// Chooses and checks the paths that subcommands write to.

#ifndef PROFCTL_CLIENT_CLI_OUTPUT_PATH_H_
#define PROFCTL_CLIENT_CLI_OUTPUT_PATH_H_

#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "client/cli/flag_set.h"

namespace profctl::cli {

// Adds --output for a subcommand that writes a capture file.
void AddOutputFlag(FlagSet& set, std::optional<std::string>& output);

// Returns a name for a new capture file, from the date and time.
std::string UnusedPath(const std::string& folder = "");

// Refuses a path that is empty, or is one of `inputs` under any name. That is bad usage.
absl::Status CheckOutputPath(const std::string& output, std::span<const std::string> inputs);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_OUTPUT_PATH_H_
