#include "client/cli/commands.h"
#include "client/cli/comparison.h"

namespace profctl::cli {

Runner DefineDiff(FlagSet& set) {
  auto& paths = set.New<std::vector<std::string>>();
  auto& flags = set.New<ComparisonFlags>();
  set.Usage("profctl diff [OPTIONS] BASE... NEW");
  set.List("FILES", paths, "", "Captures or saved summaries: the baselines, then the new run");
  AddComparisonFlags(set, flags);
  return [&] {
    if (paths.size() < 2) {
      return Fail(absl::InvalidArgumentError("it takes two files: profctl diff BASE NEW"),
                  ExitCode::kUsage);
    }
    return CompareRuns(paths, /*limits=*/nullptr, flags);
  };
}

}  // namespace profctl::cli
