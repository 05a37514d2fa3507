#include "client/cli/capture_to_file.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"

namespace profctl::cli {

Runner DefineDump(FlagSet& set) {
  auto& targets = set.New<TargetFlags>();
  auto& output = set.New<OutputFlags>();
  auto& result = set.New<ResultFlags>();
  AddTargetFlags(set, targets);
  AddOutputFlags(set, output);
  AddSummaryFlags(set, result);
  return [&] {
    // A dump fetches whatever was recorded. This duration only fills in the file's header.
    constexpr int64_t kNominalNs = 5'000'000'000;
    return CaptureToFile({.duration_ns = kNominalNs, .mode = client::Mode::kDump}, targets, output,
                         result);
  };
}

}  // namespace profctl::cli
