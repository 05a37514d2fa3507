#include "convert/import/import.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/summary_command.h"

namespace profctl::cli {

ExitCode RunImport(const std::vector<std::string>& paths, const std::optional<std::string>& output,
                   const ResultFlags& result) {
  const std::string path = output ? *output : UnusedPath();
  if (const absl::Status usable = CheckOutputPath(path, paths); !usable.ok()) {
    return Fail(usable, ExitCode::kUsage);
  }
  const absl::Status imported = trace::Import(paths, path);
  if (!imported.ok()) return FailSummary({}, imported, result);
  return SummarizeNewFile(path, result);
}

}  // namespace profctl::cli
