#include "client/cli/remote_command.h"

#include "client/cli/workers_report.h"
#include "client/status.h"

namespace profctl::cli {

ExitCode RunStart(const CaptureFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<client::CaptureOptions> options =
      ReadCaptureOptions(flags, client::Mode::kStart);
  if (!options.ok()) return FailWithoutWorkers(options.status(), result);
  const client::CaptureResult started =
      client::Capture(*options, /*interrupts=*/0, [](const auto& /*progress*/) {});
  if (!started.status.ok()) return FailWithoutWorkers(started.status, result);
  WarnOfLosses(started.warnings);
  return ReportWorkers(options->targets, started.workers, result);
}

ExitCode RunStop(const TargetFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
  const auto workers = targets.ok() ? client::StopCaptures(*targets) : targets.status();
  return workers.ok() ? ReportWorkers(*targets, *workers, result)
                      : FailWithoutWorkers(workers.status(), result);
}

ExitCode RunDump(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kDump, result);
}

}  // namespace profctl::cli
