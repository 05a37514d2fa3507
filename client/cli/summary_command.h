// How the subcommands that write a capture end: with its summary.

#ifndef PROFCTL_CLIENT_CLI_SUMMARY_COMMAND_H_
#define PROFCTL_CLIENT_CLI_SUMMARY_COMMAND_H_

#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace profctl::cli {

// Summarises a file that was just written, and says what to do with it next.
ExitCode SummarizeNewFile(const std::string& path, const ResultFlags& result);

// Reports a capture or a summary that has no result, with a JSON document where one was asked for.
ExitCode FailSummary(std::vector<trace::WorkerInfo> workers, const absl::Status& error,
                     const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_SUMMARY_COMMAND_H_
