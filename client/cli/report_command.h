// `profctl report`: a capture as one HTML page.

#ifndef PROFCTL_CLIENT_CLI_REPORT_COMMAND_H_
#define PROFCTL_CLIENT_CLI_REPORT_COMMAND_H_

#include <optional>
#include <string>

#include "client/cli/commands.h"

namespace profctl::cli {

// Without `output`, the page goes beside the capture, with the extension .html.
ExitCode RunReport(const std::string& path, const std::optional<std::string>& output,
                   const ResultFlags& result);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_REPORT_COMMAND_H_
