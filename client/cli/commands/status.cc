#include "client/discovery/status.h"
#include "client/cli/commands.h"
#include "client/cli/target_flags.h"
#include "client/cli/workers_report.h"

namespace profctl::cli {

Runner DefineStatus(FlagSet& set) {
  auto& flags = set.New<TargetFlags>();
  auto& result = set.New<ResultFlags>();
  AddTargetFlags(set, flags);
  AddResultFlags(set, result);
  return [&] {
    const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
    const auto workers = targets.ok() ? client::AskStatus(*targets) : targets.status();
    return workers.ok() ? ReportWorkers(*targets, *workers, result)
                        : FailWithoutWorkers(workers.status(), result);
  };
}

}  // namespace profctl::cli
