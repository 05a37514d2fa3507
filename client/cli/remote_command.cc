#include "client/cli/remote_command.h"

#include "client/cli/workers_report.h"
#include "client/status.h"

namespace profctl::cli {

ExitCode RunStart(const CaptureFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<client::CaptureOptions> options =
      ReadCaptureOptions(flags, client::Mode::kStart);
  if (!options.ok()) return Fail(options.status(), ExitCode::kUsage);
  const client::CaptureResult started =
      client::Capture(*options, /*interrupts=*/0, [](const auto& /*progress*/) {});
  if (absl::IsInvalidArgument(started.status)) return Fail(started.status, ExitCode::kUsage);
  for (const std::string& warning : started.warnings) Warn(warning);
  return ReportWorkers(started.workers, result);
}

ExitCode RunStop(const TargetFlags& flags, const ResultFlags& result) {
  const absl::StatusOr<client::Targets> targets = ReadTargets(flags);
  const auto workers = targets.ok() ? client::StopCaptures(*targets) : targets.status();
  return workers.ok() ? ReportWorkers(*workers, result) : Fail(workers.status(), ExitCode::kUsage);
}

ExitCode RunDump(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kDump, result);
}

}  // namespace profctl::cli
