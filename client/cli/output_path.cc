#include "client/cli/output_path.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace profctl::cli {

void AddOutputFlag(FlagSet& set, std::optional<std::string>& output) {
  set.Text("-o,--output", output, "FILE", "Where to write (default profctl-DATE-TIME.pctl)");
}

std::string UnusedPath(const std::string& folder) {
  const std::string stem =
      std::filesystem::path(folder) /
      absl::FormatTime("profctl-%Y%m%d-%H%M%S", absl::Now(), absl::LocalTimeZone());
  std::string path = stem + ".pctl";
  std::error_code ignored;
  for (int i = 2; std::filesystem::exists(path, ignored); ++i)
    path = absl::StrCat(stem, "-", i, ".pctl");
  return path;
}

absl::Status CheckOutputPath(const std::string& output, std::span<const std::string> inputs) {
  if (output.empty()) return absl::InvalidArgumentError("the output path is empty");
  if (output == "-") return absl::OkStatus();
  for (const std::string& input : inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", output, " is one of the inputs; name another"));
    }
  }
  return absl::OkStatus();
}

}  // namespace profctl::cli
