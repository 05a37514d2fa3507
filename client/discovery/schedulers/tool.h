// Runs one of the user's own programs, such as squeue, and gives what it printed. There is no shell
// between, it has no input, and it sees no PROFCTL_ variable.
//
// Do not call it while another thread changes the environment or the action for SIGCHLD.

#ifndef PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_TOOL_H_
#define PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_TOOL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace profctl::client {

struct ToolOptions {
  // Says which other variables it must not see.
  bool (*hides)(std::string_view name) = nullptr;
  // The program is killed if it passes either limit.
  int64_t limit_ns = 60'000'000'000;
  size_t limit_bytes = size_t{16} << 20;
};

// The error is NotFound if the program is not on PATH. It is Aborted if the program itself failed,
// and then has a summary of its standard error.
absl::StatusOr<std::string> RunTool(const std::vector<std::string>& words,
                                    const ToolOptions& options = {});

// The `count` fields of a line that has `|` between them. The last one takes the rest.
absl::StatusOr<std::vector<std::string_view>> SplitFields(std::string_view tool,
                                                          std::string_view line, size_t count);

// Returns text such as "a, b, c, d, e and 7 more".
std::string ListSome(const std::vector<std::string>& names);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_TOOL_H_
