#include "agent/worker/step_summaries.h"

#include <atomic>
#include <string>

#include "agent/record/step_summarizer.h"
#include "agent/sources/cupti/mapped_cuda.h"
#include "agent/sources/nvml/poller.h"
#include "profctl/v1/capture.pb.h"

namespace profctl::agent {
namespace {

// It answers with the last readings, and asks for new ones.
trace::GpuState ReadGpuState() {
  // A look for the driver takes some milliseconds in a large process.
  constexpr int64_t kSearchNs = 5'000'000'000;
  constexpr int64_t kFreshNs = 5'000'000'000;
  // Relaxed: it publishes no other data.
  static constinit std::atomic<int64_t> next_search_ns = 0;
  const int64_t now_ns = MonotonicNs();
  nvml::LastRound last = nvml::ReadLastRound();
  if (last.driver.empty() && now_ns >= next_search_ns.load(std::memory_order_relaxed)) {
    next_search_ns.store(now_ns + kSearchNs, std::memory_order_relaxed);
    last.driver = cupti::FindMappedCuda().driver;
  }
  if (last.driver.empty()) return {};
  nvml::RequestRound(last.driver);
  if (last.time_ns != 0 && now_ns - last.time_ns <= kFreshNs) return last.state;
  return {trace::GpuState::Use::kPending};
}

}  // namespace

void DescribeSteps(const Clock& clock, size_t count, int64_t from_ns, int64_t until_ns,
                   v1::StepSummaries& out) {
  const int64_t offset_ns = clock.NowNs() - MonotonicNs();
  trace::StepSummaries summaries =
      ReadStepSummaries(count, from_ns - offset_ns, until_ns - offset_ns);
  for (trace::StepSummary& step : summaries.steps) step.start_ns += offset_ns;
  summaries.gpu = ReadGpuState();
  out.set_steps(Encode(summaries));
}

void DescribeStepHistory(const Clock& clock, v1::StepSummaries& out) {
  const int64_t offset_ns = clock.NowNs() - MonotonicNs();
  trace::StepHistory history = ReadStepHistory();
  for (trace::StepRun& run : history) run.start_ns += offset_ns;
  out.set_history(Encode(history));
}

}  // namespace profctl::agent
