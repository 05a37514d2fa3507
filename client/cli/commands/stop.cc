#include "client/cli/commands.h"
#include "client/cli/target_flags.h"
#include "client/cli/workers_report.h"
#include "client/discovery/status.h"

namespace profctl::cli {

Runner DefineStop(FlagSet& set) {
  auto& flags = set.New<TargetFlags>();
  auto& result = set.New<ResultFlags>();
  AddTargetFlags(set, flags);
  AddResultFlags(set, result);
  return [&] {
    const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
    const auto workers = targets.ok() ? client::StopCaptures(*targets) : targets.status();
    return workers.ok() ? ReportWorkers(*targets, *workers, result)
                        : FailWithoutWorkers(workers.status(), result);
  };
}

}  // namespace profctl::cli
