#include "client/cli/commands.h"
#include "client/cli/summary_report.h"

namespace profctl::cli {

Runner DefineSummary(FlagSet& set) {
  auto& path = set.New<std::string>();
  auto& result = set.New<ResultFlags>();
  set.Text("FILE", path, "", "A capture file").Required();
  AddStepFlags(set, result);
  AddSummaryFlags(set, result);
  return [&] { return PrintSummary(path, result); };
}

}  // namespace profctl::cli
