#include "client/cli/import_command.h"

#include "analysis/summary.h"
#include "trace/import/import.h"

namespace profctl::cli {

ExitCode RunImport(const std::vector<std::string>& paths, const std::optional<std::string>& output,
                   const ResultFlags& result) {
  const absl::Status options = analysis::ParseSummaryOptions(result.group_by, result.sort).status();
  if (!options.ok()) return Fail(options, ExitCode::kUsage);
  const std::string path = output ? *output : UnusedPath();
  const absl::Status imported = trace::Import(paths, path);
  if (!imported.ok()) return FailSummary({}, imported, result);
  return SummarizeNewFile(path, result);
}

}  // namespace profctl::cli
