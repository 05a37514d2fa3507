// Keeps the warnings short when hundreds of workers fail in the same few ways.

#ifndef PROFCTL_CLIENT_CLI_LOSS_GROUPS_H_
#define PROFCTL_CLIENT_CLI_LOSS_GROUPS_H_

#include <string>
#include <vector>

namespace profctl::cli {

// A few losses stay as they are. Among many, those of the form "WORKER: CAUSE" give one line for
// each cause, up to a limit.
std::vector<std::string> GroupLosses(const std::vector<std::string>& losses);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_LOSS_GROUPS_H_
