// The subcommands start, stop and dump, for a capture that outlives the command that began it.

#ifndef PROFCTL_CLIENT_CLI_REMOTE_COMMAND_H_
#define PROFCTL_CLIENT_CLI_REMOTE_COMMAND_H_

#include "client/cli/commands.h"

namespace profctl::cli {

// Uses `targets`, `sources`, and `duration` as the time limit (default 10m).
ExitCode RunStart(const CaptureFlags& flags, const ResultFlags& result);

ExitCode RunStop(const TargetFlags& flags, const ResultFlags& result);

// Uses `targets` and `output`.
ExitCode RunDump(const CaptureFlags& flags, const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_REMOTE_COMMAND_H_
