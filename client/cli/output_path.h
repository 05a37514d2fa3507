// Chooses and checks the paths that subcommands write to.

#ifndef PROFCTL_CLIENT_CLI_OUTPUT_PATH_H_
#define PROFCTL_CLIENT_CLI_OUTPUT_PATH_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/file_kind.h"
#include "client/cli/flag_set.h"

namespace profctl::cli {

struct OutputFlags {
  std::optional<std::string> path;
  bool force = false;
};

// Adds --force.
void AddForceFlag(FlagSet& set, bool& force);
// Adds --output and --force for a subcommand that writes a capture file.
void AddOutputFlags(FlagSet& set, OutputFlags& output);

// Returns a name for a new capture file, from the date, the time and the process id. The id keeps
// commands that start together from choosing the same name before either has made its file.
std::string UnusedPath(const std::string& folder = "", std::string_view prefix = "profctl-");

// Refuses a path that is empty, or is one of `inputs` under any name. Without `force`, it also
// refuses a file that holds anything but an output of this `kind`. Each refusal is bad usage.
absl::Status CheckOutputPath(const std::string& output, std::string_view kind, bool force,
                             std::span<const std::string> inputs = {});

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_OUTPUT_PATH_H_
