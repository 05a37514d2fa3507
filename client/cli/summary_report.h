// Prints a capture's summary, which is also how every subcommand that writes a capture ends.

#ifndef PROFCTL_CLIENT_CLI_SUMMARY_REPORT_H_
#define PROFCTL_CLIENT_CLI_SUMMARY_REPORT_H_

#include <string>
#include <vector>

#include "client/cli/result_flags.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {
struct Summary;
}  // namespace profctl::analysis

namespace profctl::cli {

ExitCode PrintSummary(const std::string& path, const ResultFlags& result);
// `path` is empty if the summary has no file.
ExitCode PrintSummary(const analysis::Summary& summary, const std::string& path,
                      const ResultFlags& result);

// Summarises a file that was just written, and says what to do with it next.
ExitCode SummarizeNewFile(const std::string& path, const ResultFlags& result);

// Reports a capture or a summary that has no result, with a JSON document where one was asked for.
ExitCode FailSummary(std::vector<trace::WorkerInfo> workers, const absl::Status& error,
                     const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_SUMMARY_REPORT_H_
