// The subcommands status and stop, which make one call to each worker and list them.

#include "client/discovery/status.h"
#include "client/cli/commands.h"
#include "client/cli/workers_report.h"

namespace profctl::cli {

ExitCode RunStatus(const TargetFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
  if (!targets.ok()) return FailWithoutWorkers(targets.status(), result);
  const absl::StatusOr<std::vector<trace::WorkerInfo>> workers = client::AskStatus(*targets);
  if (!workers.ok()) return FailWithoutWorkers(workers.status(), result);
  return ReportWorkers(*targets, *workers, result);
}

ExitCode RunStop(const TargetFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
  const auto workers = targets.ok() ? client::StopCaptures(*targets) : targets.status();
  return workers.ok() ? ReportWorkers(*targets, *workers, result)
                      : FailWithoutWorkers(workers.status(), result);
}

}  // namespace profctl::cli
