#include <atomic>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/cli/commands.h"
#include "client/cli/values.h"
#include "client/cli/workers_report.h"
#include "trace/system_clock.h"
#include "trace/text.h"

namespace profctl::cli {
namespace {

constexpr char kDefaultDuration[] = "5";
constexpr char kDefaultStepsDuration[] = "60";
constexpr char kDefaultLimit[] = "10m";

constinit std::atomic<int> interrupts = 0;

// One request often arrives twice: `timeout`, for one, signals the process and then its group.
void CountInterrupt(int /*signal*/) {
  constexpr int64_t kSameRequestNs = 300'000'000;
  static constinit std::atomic<int64_t> last_ns = -kSameRequestNs;
  const int64_t now_ns = trace::MonotonicNs();
  int64_t before_ns = last_ns;
  if (now_ns - before_ns >= kSameRequestNs && last_ns.compare_exchange_strong(before_ns, now_ns))
    ++interrupts;
}

// Counts requests to stop for a scope. Under nohup, a hangup stays ignored.
class InterruptsCounted {
 public:
  InterruptsCounted() {
    struct sigaction action{};
    action.sa_handler = CountInterrupt;
    action.sa_flags = SA_RESTART;
    for (size_t i = 0; i < std::size(kSignals); ++i) {
      sigaction(kSignals[i], nullptr, &before_[i]);
      if (kSignals[i] != SIGHUP || before_[i].sa_handler != SIG_IGN) {
        sigaction(kSignals[i], &action, nullptr);
      }
    }
  }
  InterruptsCounted(const InterruptsCounted&) = delete;
  InterruptsCounted& operator=(const InterruptsCounted&) = delete;
  ~InterruptsCounted() {
    for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &before_[i], nullptr);
  }

 private:
  static constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP};

  struct sigaction before_[std::size(kSignals)]{};
};

std::string UnusedPath() {
  const std::string stem =
      absl::FormatTime("profctl-%Y%m%d-%H%M%S", absl::Now(), absl::LocalTimeZone());
  std::string path = stem + ".pctl";
  std::error_code ignored;
  for (int i = 2; std::filesystem::exists(path, ignored); ++i)
    path = absl::StrCat(stem, "-", i, ".pctl");
  return path;
}

client::CaptureResult CaptureWithProgress(const client::CaptureOptions& options) {
  const InterruptsCounted counted;
  const ProgressLine line;
  line.Show("Connecting");
  return client::Capture(options, interrupts, [&](const client::CaptureProgress& progress) {
    if (options.mode == client::Mode::kDump)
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

absl::StatusOr<client::CaptureOptions> ReadCaptureOptions(const CaptureFlags& flags,
                                                          client::Mode mode) {
  const char* fallback = flags.num_steps > 0 ? kDefaultStepsDuration : kDefaultDuration;
  const absl::StatusOr<int64_t> duration_ns = ParseDurationNs(
      "--duration",
      flags.duration.value_or(mode == client::Mode::kStart ? kDefaultLimit : fallback));
  if (!duration_ns.ok()) return duration_ns.status();
  absl::StatusOr<client::Targets> targets = ReadTargets(flags.targets);
  if (!targets.ok()) return targets.status();
  return client::CaptureOptions{*std::move(targets),
                                flags.sources,
                                *duration_ns,
                                flags.num_steps,
                                flags.output ? *flags.output : UnusedPath(),
                                mode};
}

ExitCode RunCapture(const CaptureFlags& flags, const ResultFlags& result) {
  return CaptureToFile(flags, client::Mode::kLive, result);
}

ExitCode CaptureToFile(const CaptureFlags& flags, client::Mode mode, const ResultFlags& result) {
  const absl::StatusOr<client::CaptureOptions> options = ReadCaptureOptions(flags, mode);
  if (!options.ok()) return Fail(options.status(), ExitCode::kUsage);
  client::CaptureResult captured = CaptureWithProgress(*options);
  if (absl::IsInvalidArgument(captured.status)) return Fail(captured.status, ExitCode::kUsage);
  if (!captured.status.ok())
    return FailSummary(std::move(captured.workers), captured.status, result);

  const std::string& path = options->path;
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
