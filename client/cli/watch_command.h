// The subcommand watch: shows each rank's step as it goes, and takes snapshots when told to.

#ifndef PROFCTL_CLIENT_CLI_WATCH_COMMAND_H_
#define PROFCTL_CLIENT_CLI_WATCH_COMMAND_H_

#include <cstdint>
#include <optional>
#include <string>

#include "client/cli/commands.h"

namespace profctl::cli {

struct WatchFlags {
  TargetFlags targets;
  std::optional<std::string> on_slow_step;
  std::optional<std::string> on_stall;
  uint32_t max_snapshots = 3;
  std::optional<std::string> last;
  std::optional<std::string> output;  // A folder.
  std::optional<std::string> interval;
  std::optional<std::string> duration;
};

ExitCode RunWatch(const WatchFlags& flags, const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_WATCH_COMMAND_H_
