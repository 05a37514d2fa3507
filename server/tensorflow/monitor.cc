#include "server/tensorflow/monitor.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "agent/record/progress.h"
#include "agent/worker/description.h"
#include "base/text.h"
#include "profctl/v1/capture.pb.h"
#include "trace/file/messages.h"

namespace profctl::server {
namespace {

constexpr uint64_t kMaxMonitorMs = 60'000;
constexpr int64_t kMonitorPollNs = 50'000'000;
// Each Monitor call holds one of the server's few threads, which captures need too.
constexpr int kMaxWatchers = 8;

// Relaxed, because it guards no data.
constinit std::atomic<int> watchers{0};

std::string DescribeStepTimes(std::vector<int64_t> step_ns) {
  std::ranges::sort(step_ns);
  return absl::StrCat("Step time: median ", FormatDuration(step_ns[step_ns.size() / 2]), ", min ",
                      FormatDuration(step_ns.front()), ", max ", FormatDuration(step_ns.back()),
                      " over the last ", step_ns.size(), "\n");
}

}  // namespace

absl::StatusOr<std::string> MonitorSteps(const agent::Clock& clock, uint64_t duration_ms,
                                         bool timestamp, const std::function<bool()>& cancelled) {
  if (duration_ms > kMaxMonitorMs) {
    return absl::InvalidArgumentError(
        absl::StrCat("duration_ms is ", duration_ms, ", and must be at most ", kMaxMonitorMs));
  }
  const absl::Cleanup leave = [] { watchers.fetch_sub(1, std::memory_order_relaxed); };
  if (watchers.fetch_add(1, std::memory_order_relaxed) >= kMaxWatchers) {
    return absl::ResourceExhaustedError(
        absl::StrCat("busy with ", kMaxWatchers, " other Monitor calls; try again when one ends"));
  }
  const uint64_t steps_before = agent::ReadProgress().steps_entered;
  const int64_t start_ns = clock.NowNs();
  const int64_t end_ns = start_ns + (static_cast<int64_t>(duration_ms) * 1'000'000);
  for (int64_t now_ns = start_ns; now_ns < end_ns; now_ns = clock.NowNs()) {
    if (cancelled()) return absl::CancelledError();
    absl::SleepFor(absl::Nanoseconds(std::min(end_ns - now_ns, kMonitorPollNs)));
  }

  v1::Worker identity;
  v1::Progress progress;
  agent::DescribeWorker(identity);
  agent::DescribeProgress(clock, progress, agent::kMaxRecentSteps);
  trace::WorkerInfo worker;
  worker.address = "no rank";
  trace::Describe(identity, progress, worker);

  std::string text;
  if (timestamp) {
    const absl::Time now = absl::FromUnixNanos(clock.WallNs());
    absl::StrAppend(&text, "Time: ", absl::FormatTime("%FT%TZ", now, absl::UTCTimeZone()), "\n");
  }
  const std::string position = worker.Position();
  const uint64_t steps = worker.steps_entered - steps_before;
  absl::StrAppend(
      &text, "Worker: ", ToTerminalText(worker.Label()),
      "\nNow: ", position.empty() ? "no step or collective marked" : ToTerminalText(position),
      "\nSteps: ", steps, " begun in ", FormatDuration(progress.time_ns() - start_ns), "\n");
  const std::vector<int64_t>& recent = worker.recent_step_ns;
  if (const auto known = static_cast<ptrdiff_t>(std::min<uint64_t>(steps, recent.size()))) {
    text += DescribeStepTimes({recent.end() - known, recent.end()});
  }
  return text;
}

}  // namespace profctl::server
