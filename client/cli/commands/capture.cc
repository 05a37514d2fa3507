// The subcommands capture, snapshot, start and dump, which are the modes of client::Capture.

#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/interrupts.h"
#include "client/cli/output_path.h"
#include "client/cli/summary_command.h"
#include "client/cli/values.h"
#include "client/cli/workers_report.h"

namespace profctl::cli {
namespace {

constexpr char kDefaultDuration[] = "5";
constexpr char kDefaultStepsDuration[] = "60";
constexpr char kDefaultLimit[] = "10m";

client::CaptureResult CaptureWithProgress(const client::CaptureOptions& options) {
  const InterruptsCounted counted;
  const std::atomic<int>& interrupts = InterruptsCounted::count();
  const ProgressLine line;
  line.Show("Connecting");
  return client::Capture(options, interrupts, [&](const client::CaptureProgress& progress) {
    if (options.mode != client::Mode::kLive)
      return line.Show("Fetching: " + FormatBytes(progress.bytes));
    line.Show(absl::StrCat(interrupts > 0 ? "Stopping: " : "Recording: ",
                           options.num_steps > 0
                               ? absl::StrCat(progress.steps, " of ", options.num_steps, " steps")
                               : absl::StrCat(FormatDuration(progress.elapsed_ns), " of ",
                                              FormatDuration(options.duration_ns)),
                           ", ", progress.recording, " of ", progress.workers, " workers, ",
                           FormatCount(progress.events), " events, ", FormatBytes(progress.bytes)));
  });
}

absl::StatusOr<client::CaptureOptions> ReadCaptureOptions(const CaptureFlags& flags,
                                                          client::Mode mode) {
  const bool snapshot = mode == client::Mode::kSnapshot;
  const char* fallback = flags.num_steps > 0 ? kDefaultStepsDuration : kDefaultDuration;
  if (mode == client::Mode::kStart) fallback = kDefaultLimit;
  if (snapshot) fallback = kDefaultLast;
  ASSIGN_OR_RETURN(const int64_t duration_ns, ParseDurationNs(snapshot ? "--last" : "--duration",
                                                              flags.duration.value_or(fallback)));
  if (flags.shared_dir == "") return absl::InvalidArgumentError("--shared-dir: the path is empty");
  ASSIGN_OR_RETURN(client::Targets targets, ReadTargets(flags.targets));
  return client::CaptureOptions{std::move(targets),
                                flags.sources,
                                duration_ns,
                                flags.num_steps,
                                flags.output ? *flags.output : UnusedPath(),
                                mode,
                                snapshot && flags.duration.has_value(),
                                flags.shared_dir.value_or("")};
}

ExitCode CaptureToFile(const CaptureFlags& flags, client::Mode mode, const ResultFlags& result) {
  const absl::StatusOr<client::CaptureOptions> options = ReadCaptureOptions(flags, mode);
  client::CaptureResult captured =
      options.ok() ? CaptureWithProgress(*options) : client::CaptureResult{options.status()};
  if (absl::IsInvalidArgument(captured.status)) return Fail(captured.status, ExitCode::kUsage);
  if (!captured.status.ok())
    return FailSummary(std::move(captured.workers), captured.status, result);
  return SummarizeNewFile(options->path, result);
}

}  // namespace

ExitCode RunCapture(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kLive, result);
}

ExitCode RunSnapshot(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kSnapshot, result);
}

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

ExitCode RunDump(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kDump, result);
}

}  // namespace profctl::cli
