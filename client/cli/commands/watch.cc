#include <algorithm>
#include <cmath>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/output_file.h"
#include "base/shell_word.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "base/text.h"
#include "client/cli/capture_to_file.h"
#include "client/cli/commands.h"
#include "client/cli/interrupts.h"
#include "client/cli/output_path.h"
#include "client/cli/values.h"
#include "client/watch/json_events.h"
#include "client/watch/screen.h"
#include "client/watch/watch.h"

namespace profctl::cli {
namespace {

namespace watch = client::watch;

constexpr char kDefaultInterval[] = "500ms";
constexpr int64_t kMinIntervalNs = 10'000'000;
constexpr char kDefaultMaxDisk[] = "1GiB";
constexpr uint32_t kDefaultSnapshots = 3;
constexpr uint32_t kMaxSnapshots = 1'000'000;

struct WatchFlags {
  TargetFlags targets;
  std::optional<std::string> on_slow_step;
  std::optional<std::string> on_stall;
  std::optional<std::string> metrics;
  std::optional<std::string> alert;
  uint32_t max_snapshots = 0;
  std::optional<std::string> max_disk;
  std::optional<std::string> last;
  std::optional<std::string> folder;
  std::optional<std::string> interval;
  std::optional<std::string> duration;
  ResultFlags result;
};

absl::Status ReadSlowStep(std::string_view text, watch::TriggerOptions& triggers) {
  const auto bad = [text](std::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat("--on-slow-step '", text, "' ", cause));
  };
  double number = 0;
  if (std::string_view factor = text; absl::ConsumeSuffix(&factor, "x")) {
    if (!absl::SimpleAtod(factor, &number) || !std::isfinite(number) || number <= 1) {
      return bad("is not a factor above 1, such as 2x or 1.5x");
    }
    triggers.slow_factor = number;
    return absl::OkStatus();
  }
  if (absl::SimpleAtod(text, &number)) {
    return bad("could be a factor or a time; write it as 2x or as 2s");
  }
  const absl::StatusOr<int64_t> ns = ParseDurationNs("--on-slow-step", text);
  triggers.slow_ns = ns.value_or(0);
  return ns.status();
}

// The folder is checked at the start, since the first snapshot may come days later.
absl::Status PrepareFolder(const std::string& folder) {
  if (folder.empty()) return absl::InvalidArgumentError("--output is empty");
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  absl::StatusOr<OutputFile> trial =
      error ? absl::UnknownError(error.message())
            : OutputFile::Create(UnusedPath(folder), OutputFile::Mode::kAllOrNothing);
  if (!trial.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "--output '", folder, "' is not a folder to write in: ", trial.status().message()));
  }
  trial->Discard();
  return absl::OkStatus();
}

absl::StatusOr<watch::WatchOptions> ReadOptions(const WatchFlags& flags) {
  ASSIGN_OR_RETURN(client::Targets targets, ReadTargets(flags.targets));
  watch::WatchOptions options{
      .targets = std::move(targets), .metrics = flags.metrics, .alert = flags.alert};
  if (flags.alert == "") return absl::InvalidArgumentError("--alert: the command is empty");
  if (flags.max_disk && !options.monitors()) {
    return absl::InvalidArgumentError(
        "--max-disk needs --metrics or --alert; other watches remove no snapshot");
  }
  ASSIGN_OR_RETURN(const double bytes,
                   ParseBytes("--max-disk", flags.max_disk.value_or(kDefaultMaxDisk)));
  const uint32_t count = options.monitors() ? kMaxSnapshots : kDefaultSnapshots;
  options.snapshots = {flags.folder.value_or("."),
                       flags.max_snapshots > 0 ? flags.max_snapshots : count,
                       static_cast<uint64_t>(std::min(bytes, 1e18))};
  if (options.monitors()) options.find_targets = [&flags] { return ReadTargets(flags.targets); };
  absl::Status status;
  const auto time = [&status](std::string_view flag, std::string_view text) {
    const absl::StatusOr<int64_t> ns = ParseDurationNs(flag, text);
    status.Update(ns.status());
    return ns.value_or(0);
  };
  if (flags.on_slow_step) status = ReadSlowStep(*flags.on_slow_step, options.triggers);
  if (flags.on_stall) options.triggers.stall_ns = time("--on-stall", *flags.on_stall);
  if (flags.duration) options.duration_ns = time("--duration", *flags.duration);
  options.last_ns = time("--last", flags.last.value_or(kDefaultLast));
  options.interval_ns = time("--interval", flags.interval.value_or(kDefaultInterval));
  RETURN_IF_ERROR(status);
  if (options.interval_ns < kMinIntervalNs) {
    return absl::InvalidArgumentError("--interval must be at least 10ms");
  }
  if (options.triggers.any()) {
    RETURN_IF_ERROR(PrepareFolder(flags.folder.value_or(".")));
  } else if (flags.folder || flags.last) {
    Warn("no snapshot will be taken without --on-slow-step or --on-stall");
  }
  options.new_path = [folder = flags.folder.value_or(""), is_kept = options.monitors()] {
    return is_kept ? UnusedPath(folder, watch::kKeptSnapshotPrefix) : UnusedPath(folder);
  };
  return options;
}

class Printer final : public watch::Observer {
 public:
  explicit Printer(bool json) : json_(json) {}

  void OnProgress(watch::Readings readings) override {
    Write(json_ ? watch::StatusEvent(readings, WallNs()) : screen_.Draw(readings, MonotonicNs()));
  }

  void OnSnapshot(const watch::Alarm& alarm, const analysis::Summary& summary,
                  const std::string& path) override {
    Write(json_ ? watch::SnapshotEvent(alarm, summary, path, WallNs())
                : screen_.Erase() + SnapshotText(alarm, summary, path));
    WarnOfLosses(summary.losses);
  }

  void OnFinding(const watch::Incident& incident, bool has_begun) override {
    Write(json_ ? watch::FindingEvent(incident, has_begun, WallNs())
                : absl::StrCat(screen_.Erase(),
                               absl::FormatTime("%F %T ", absl::Now(), absl::LocalTimeZone()),
                               has_begun ? "Began: " : "Ended: ",
                               ToTerminalText(incident.finding->sentence), "\n"));
  }

  void OnServing(const std::string& url) override {
    Write(json_ ? watch::ServingEvent(url, WallNs())
                : absl::StrCat("Serving metrics at ", ToTerminalText(url), "\n"));
  }

  void OnWarning(const std::string& message) override {
    Write(screen_.Erase());
    Warn(message);
  }

  void OnLosses(const std::vector<std::string>& losses) override {
    if (!losses.empty()) Write(screen_.Erase());
    WarnOfLosses(losses);
  }

  bool listening() const override { return written_; }

 private:
  static std::string SnapshotText(const watch::Alarm& alarm, const analysis::Summary& summary,
                                  const std::string& path) {
    std::string text =
        absl::StrCat(alarm.kind == watch::Alarm::Kind::kStall ? "Stall: " : "Slow step: ",
                     ToTerminalText(alarm.reason), ".\n  ",
                     path.empty() ? "The snapshot failed." : "Wrote " + ShellWord(path), "\n");
    for (const analysis::Finding& finding : summary.verdict.findings) {
      absl::StrAppend(&text, "  ", ToTerminalText(finding.sentence), "\n");
    }
    return text;
  }

  void Write(std::string_view text) {
    written_ = written_ && Print(text, ExitCode::kComplete) == ExitCode::kComplete;
  }

  const bool json_;
  watch::Screen screen_;
  bool written_ = true;
};

ExitCode FailWatch(const absl::Status& error) {
  return Fail(error, absl::IsInvalidArgument(error) ? ExitCode::kUsage : ExitCode::kFailed);
}

ExitCode RunWatch(const WatchFlags& flags) {
  const absl::StatusOr<watch::WatchOptions> options = ReadOptions(flags);
  if (!options.ok()) return FailWatch(options.status());
  const InterruptsCounted counted;
  Printer printer(flags.result.json);
  const absl::StatusOr<bool> complete = watch::Watch(*options, InterruptsCounted::count(), printer);
  if (!printer.listening()) return ExitCode::kFailed;
  if (!complete.ok()) return FailWatch(complete.status());
  return *complete || flags.result.allow_partial ? ExitCode::kComplete : ExitCode::kPartial;
}

}  // namespace

Runner DefineWatch(FlagSet& set) {
  auto& flags = set.New<WatchFlags>();
  AddTargetFlags(set, flags.targets);
  set.Text("--on-slow-step", flags.on_slow_step, "Nx|TIME",
           "Take a snapshot when a step takes this many times the usual, or this long");
  set.Text("--on-stall", flags.on_stall, "TIME",
           "Take a snapshot when a worker has not advanced for this long");
  set.Text("--metrics", flags.metrics, "ADDRESS",
           "Serve Prometheus on PORT, which is on loopback, or HOST:PORT");
  set.Text("--alert", flags.alert, "COMMAND",
           "Run this as a finding begins and ends, with its JSON as input");
  set.Count("--max-snapshots", flags.max_snapshots, kMaxSnapshots,
            "Exit after so many (default 3); with --metrics or --alert, keep so many");
  set.Text("--max-disk", flags.max_disk, "SIZE",
           "With those two, keep the newest that fit in this (default 1GiB)");
  set.Text("--last", flags.last, "TIME", "How far each looks back (default 10s)");
  set.Text("-o,--output", flags.folder, "DIR", "Where they go (default .)");
  set.Text("--interval", flags.interval, "TIME", "How often to ask (default 500ms)");
  set.Text("-d,--duration", flags.duration, "TIME", "Exit after this long");
  set.Switch("--json", flags.result.json, "Print one JSON object a line");
  AddPartialFlag(set, flags.result);
  return [&flags] { return RunWatch(flags); };
}

}  // namespace profctl::cli
