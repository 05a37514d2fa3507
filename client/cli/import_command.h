// The subcommand import: merges files into one capture, and summarises it.

#ifndef PROFCTL_CLIENT_CLI_IMPORT_COMMAND_H_
#define PROFCTL_CLIENT_CLI_IMPORT_COMMAND_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace profctl::cli {

ExitCode RunImport(const std::vector<std::string>& paths, const std::optional<std::string>& output,
                   const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_IMPORT_COMMAND_H_
