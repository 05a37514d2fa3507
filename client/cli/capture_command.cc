#include <atomic>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/cli/commands.h"
#include "client/cli/interrupts.h"
#include "client/cli/values.h"
#include "client/cli/workers_report.h"
#include "trace/text.h"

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
      return line.Show("Fetching: " + trace::FormatBytes(progress.bytes));
    line.Show(absl::StrCat(
        interrupts > 0 ? "Stopping: " : "Recording: ",
        options.num_steps > 0 ? absl::StrCat(progress.steps, " of ", options.num_steps, " steps")
                              : absl::StrCat(trace::FormatDuration(progress.elapsed_ns), " of ",
                                             trace::FormatDuration(options.duration_ns)),
        ", ", progress.recording, " of ", progress.workers, " workers, ",
        trace::FormatCount(progress.events), " events, ", trace::FormatBytes(progress.bytes)));
  });
}

}  // namespace

std::string UnusedPath(const std::string& folder) {
  const std::string stem =
      std::filesystem::path(folder) /
      absl::FormatTime("profctl-%Y%m%d-%H%M%S", absl::Now(), absl::LocalTimeZone());
  std::string path = stem + ".pctl";
  std::error_code ignored;
  for (int i = 2; std::filesystem::exists(path, ignored); ++i)
    path = absl::StrCat(stem, "-", i, ".pctl");
  return path;
}

absl::StatusOr<client::CaptureOptions> ReadCaptureOptions(const CaptureFlags& flags,
                                                          client::Mode mode) {
  const bool snapshot = mode == client::Mode::kSnapshot;
  const char* fallback = flags.num_steps > 0 ? kDefaultStepsDuration : kDefaultDuration;
  if (mode == client::Mode::kStart) fallback = kDefaultLimit;
  if (snapshot) fallback = kDefaultLast;
  const absl::StatusOr<int64_t> duration_ns =
      ParseDurationNs(snapshot ? "--last" : "--duration", flags.duration.value_or(fallback));
  if (!duration_ns.ok()) return duration_ns.status();
  if (flags.shared_dir == "") return absl::InvalidArgumentError("--shared-dir: the path is empty");
  absl::StatusOr<client::Targets> targets = ReadTargets(flags.targets);
  if (!targets.ok()) return targets.status();
  return client::CaptureOptions{*std::move(targets),
                                flags.sources,
                                *duration_ns,
                                flags.num_steps,
                                flags.output ? *flags.output : UnusedPath(),
                                mode,
                                snapshot && flags.duration.has_value(),
                                flags.shared_dir.value_or("")};
}

ExitCode RunCapture(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kLive, result);
}

ExitCode RunSnapshot(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kSnapshot, result);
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

ExitCode SummarizeNewFile(const std::string& path, const ResultFlags& result) {
  const ExitCode code = RunSummary(path, result);
  if (result.json || code == ExitCode::kFailed) return code;
  return Print(
      absl::StrCat("\nWrote ", ShellWord(path),
                   ". For a report to open in a browser:\n  profctl report ", ShellWord(path),
                   "\nFor a timeline to open at ui.perfetto.dev:\n  profctl export ",
                   ShellWord(path), " --format perfetto -o ",
                   ShellWord(absl::StrCat(absl::StripSuffix(path, ".pctl"), ".pftrace")), "\n"),
      code);
}

}  // namespace profctl::cli
