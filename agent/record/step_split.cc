#include "agent/record/step_split.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <string_view>

#include "agent/os/proc_file.h"
#include "agent/record/event_record.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

struct Times {
  int64_t off_cpu_ns = 0;  // From an arbitrary origin.
  int64_t waiting_ns = 0;  // The part of it on a run queue.
};

struct OpenStep {
  profctl_milestone step{};
  uint32_t round = 0;
  Times times;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local OpenStep open_step;

std::optional<int64_t> ReadWaitingNs() {
  const int job_errno = errno;
  char buffer[96];
  const auto waiting_ns = NumberAt(ReadProcFile("/proc/thread-self/schedstat", buffer), 1);
  errno = job_errno;
  return waiting_ns;
}

// The running time in schedstat is updated only at each tick, so the thread's clock is used
// instead.
std::optional<Times> ReadTimes() {
  // A preemption between the readings would count as blocked time, so retry if there was one.
  constexpr int kTries = 3;
  std::optional<int64_t> waiting_ns = ReadWaitingNs();
  for (int i = 1; waiting_ns; ++i) {
    const int64_t cpu_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
    const Times times{MonotonicNs() - cpu_ns, *waiting_ns};
    waiting_ns = ReadWaitingNs();
    if (waiting_ns == times.waiting_ns || i == kTries) return times;
  }
  return std::nullopt;
}

void RecordEstimate(std::string_view name, int64_t duration_ns) {
  const profctl_arg args[] = {
      {ToText(trace::kDurationArg), PROFCTL_ARG_INT, {.int_value = duration_ns}},
      {ToText(trace::kEstimatedArg), PROFCTL_ARG_BOOL, {.uint_value = 1}},
  };
  RecordEvent({trace::Kind::kOffCpu, name}, args);
}

}  // namespace

bool StartSplittingSteps() {
  if (!ReadWaitingNs()) return false;
  static uint32_t rounds = 0;
  internal::step_split_round.store(++rounds, std::memory_order_relaxed);
  return true;
}

void StopSplittingSteps() { internal::step_split_round.store(0, std::memory_order_relaxed); }

namespace internal {

constinit std::atomic<uint32_t> step_split_round = 0;

void BeginStepSplit(profctl_milestone step, uint32_t round) {
  if (step.opaque[0] == 0) return;  // Its span is not being recorded.
  if (const std::optional<Times> times = ReadTimes()) open_step = {step, round, *times};
}

bool HasOpenStep(uint32_t round) { return open_step.round == round; }

void EndStepSplit(profctl_milestone step, uint32_t round) {
  if (open_step.round != round || !std::ranges::equal(open_step.step.opaque, step.opaque)) return;
  open_step.round = 0;
  const std::optional<Times> times = ReadTimes();
  if (!times) return;
  const int64_t off_ns = std::max<int64_t>(times->off_cpu_ns - open_step.times.off_cpu_ns, 0);
  const int64_t preempted_ns =
      std::clamp<int64_t>(times->waiting_ns - open_step.times.waiting_ns, 0, off_ns);
  RecordEstimate(trace::kPreemptedName, preempted_ns);
  RecordEstimate(trace::kBlockedName, off_ns - preempted_ns);
}

}  // namespace internal
}  // namespace profctl::agent
