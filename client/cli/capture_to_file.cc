#include "client/cli/capture_to_file.h"

#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/capture/capture.h"
#include "client/cli/interrupts.h"
#include "client/cli/summary_report.h"

namespace profctl::cli {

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

ExitCode CaptureToFile(client::CaptureOptions options, const TargetFlags& targets,
                       const OutputFlags& output, const ResultFlags& result) {
  if (output.path) {
    const absl::Status usable = CheckOutputPath(*output.path, kCaptureKind, output.force);
    if (!usable.ok()) return Fail(usable, ExitCode::kUsage);
  }
  absl::StatusOr<client::Targets> found = ReadTargets(targets);
  client::CaptureResult captured{found.status()};
  if (found.ok()) {
    options.targets = *std::move(found);
    options.path = output.path ? *output.path : UnusedPath();
    captured = CaptureWithProgress(options);
  }
  if (absl::IsInvalidArgument(captured.status)) return Fail(captured.status, ExitCode::kUsage);
  if (!captured.status.ok()) {
    return FailSummary(std::move(captured.workers), captured.status, result);
  }
  return SummarizeNewFile(options.path, result);
}

}  // namespace profctl::cli
