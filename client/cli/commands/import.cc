#include "convert/import/import.h"

#include <utility>

#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/summary_report.h"

namespace profctl::cli {

Runner DefineImport(FlagSet& set) {
  auto& inputs = set.New<std::vector<std::string>>();
  auto& output = set.New<OutputFlags>();
  auto& result = set.New<ResultFlags>();
  set.List("FILES", inputs, "",
           "Dumps, Chrome JSON, XSpace or RunMetadata files, or folders of them")
      .Required();
  AddOutputFlags(set, output);
  AddStepSpanFlag(set, result);
  AddSummaryFlags(set, result);
  return [&] {
    const std::string path = output.path ? *output.path : UnusedPath();
    if (const absl::Status usable = CheckOutputPath(path, kCaptureKind, output.force, inputs);
        !usable.ok()) {
      return Fail(usable, ExitCode::kUsage);
    }
    // The file then has the steps, so its summary does not need the flag.
    const absl::Status imported = trace::Import(inputs, path, std::exchange(result.step_span, {}));
    if (!imported.ok()) return FailSummary({}, imported, result);
    return SummarizeNewFile(path, result);
  };
}

}  // namespace profctl::cli
