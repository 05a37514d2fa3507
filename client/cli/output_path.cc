#include "client/cli/output_path.h"

#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace profctl::cli {

void AddForceFlag(FlagSet& set, bool& force) {
  set.Switch("--force", force, "Replace a file of another kind");
}

void AddOutputFlags(FlagSet& set, OutputFlags& output) {
  set.Text("-o,--output", output.path, "FILE",
           "Where to write (default profctl-DATE-TIME-PID.pctl)");
  AddForceFlag(set, output.force);
}

std::string UnusedPath(const std::string& folder, std::string_view prefix) {
  const std::string stem =
      std::filesystem::path(folder) /
      absl::StrCat(prefix, absl::FormatTime("%Y%m%d-%H%M%S-", absl::Now(), absl::LocalTimeZone()),
                   getpid());
  std::string path = stem + ".pctl";
  std::error_code ignored;
  for (int i = 2; std::filesystem::exists(path, ignored); ++i)
    path = absl::StrCat(stem, "-", i, ".pctl");
  return path;
}

absl::Status CheckOutputPath(const std::string& output, std::string_view kind, bool force,
                             std::span<const std::string> inputs) {
  if (output.empty()) return absl::InvalidArgumentError("the output path is empty");
  if (output == "-") return absl::OkStatus();
  for (const std::string& input : inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", output, " is one of the inputs; name another"));
    }
  }
  // Only a regular file has a size. A pipe or a device is written in place, and loses nothing.
  std::error_code no_size;
  const bool holds_data = std::filesystem::file_size(output, no_size) > 0 && !no_size;
  if (force || !holds_data || KindOfFile(output) == kind) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(output, " exists and is not a ", kind,
                   " file; name another output, or give --force to replace it"));
}

}  // namespace profctl::cli
