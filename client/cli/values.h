// Reads the values of flags.

#ifndef PROFCTL_CLIENT_CLI_VALUES_H_
#define PROFCTL_CLIENT_CLI_VALUES_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace profctl::cli {

// Reads seconds (`5`, `0.5`) or a number with a unit (`500ms`, `2m`, `1m30s`), up to 24 hours.
// The error names `flag`.
absl::StatusOr<int64_t> ParseDurationNs(std::string_view flag, std::string_view text,
                                        bool allow_zero = false);

// Reads `5%` as 0.05. A bare number could mean either, so it is refused unless it is 0.
absl::StatusOr<double> ParseShare(std::string_view flag, std::string_view text);

// Reads `512MiB`, `1.5GB` or `4096B`.
absl::StatusOr<double> ParseBytes(std::string_view flag, std::string_view text);

// Reads `0,2-3` as the ranges [0, 0] and [2, 3].
absl::StatusOr<std::vector<std::pair<int32_t, int32_t>>> ParseRanks(std::string_view text);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_VALUES_H_
