#include "agent/sources/sampler/sampler.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/sources/sampler/ended_threads.h"
#include "agent/sources/sampler/perf_sampler.h"
#include "agent/sources/sampler/sampling_plan.h"
#include "agent/sources/sampler/timer_sampler.h"
#include "agent/unwind/frame_reader.h"
#include "base/status_macros.h"

namespace profctl::agent {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;

int64_t KernelTickNs() {
  timespec tick{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  return tick.tv_nsec;
}

// Python frames must be read at the same instant as the native stack, which only a signal handler
// can do. So timers take over from perf events as soon as the process has a frame reader.
class Sampler final : public Source {
 public:
  explicit Sampler(const SamplingPlan& plan) : plan_(plan) {}

  absl::Status Start() {
    if (TryTimersForPython()) return absl::OkStatus();
    absl::StatusOr<std::unique_ptr<Source>> method = StartPerfSampler(plan_);
    if (!method.ok()) {
      const std::string no_perf =
          absl::StrCat("perf events are not available (", method.status().message(), ")");
      method = StartTimerSampler(plan_, no_perf);
      if (!method.ok()) {
        return absl::UnavailableError(absl::StrCat(no_perf, ", and ", method.status().message()));
      }
      uses_timers_ = true;
    }
    method_ = *std::move(method);
    return absl::OkStatus();
  }

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    if (!uses_timers_ && no_timers_.empty() && CurrentFrameReader() != nullptr) {
      method_->Collect({pass.recording_tids, /*closing=*/true}, sink);
      TryTimersForPython();
    }
    method_->Collect(pass, sink);
  }

  std::string method() const override { return method_->method(); }

  std::string note() const override {
    const std::string python = PythonNote();
    // With Python frames, timers are the best method whether or not perf events are allowed.
    const std::string own = uses_timers_ && CurrentFrameReader() != nullptr ? "" : method_->note();
    return absl::StrCat(python, python.empty() || own.empty() ? "" : "; ", own);
  }

 private:
  bool TryTimersForPython() {
    if (CurrentFrameReader() == nullptr) return false;
    absl::StatusOr<std::unique_ptr<Source>> timers = StartTimerSampler(plan_, "");
    uses_timers_ = timers.ok();
    if (uses_timers_) {
      method_ = *std::move(timers);
    } else {
      no_timers_ = timers.status().message();
    }
    return uses_timers_;
  }

  std::string PythonNote() const {
    constexpr std::string_view kNoFrames = "samples have no Python frames, because ";
    if (CurrentFrameReader() == nullptr) {
      const char* obstacle = FrameReaderObstacle();
      return obstacle != nullptr ? absl::StrCat(kNoFrames, obstacle) : "";
    }
    if (!uses_timers_) return no_timers_.empty() ? "" : absl::StrCat(kNoFrames, no_timers_);
    const int64_t tick_ns = KernelTickNs();
    if (plan_.period_ns >= tick_ns) return "";
    return absl::StrCat("Python frames need CPU-time timers, which this kernel fires at most ",
                        kSecondNs / tick_ns, " times a second");
  }

  const SamplingPlan plan_;
  std::unique_ptr<Source> method_;
  bool uses_timers_ = false;
  std::string no_timers_;  // Why timers could not be started for Python.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartSampler(const SourceOptions& options) {
  if (access("/proc/thread-self/maps", F_OK) != 0) {
    return absl::UnavailableError("threads and their code cannot be found without /proc");
  }
  constexpr uint32_t kMaxHz = 1000;
  const SamplingPlan plan{.period_ns = kSecondNs / std::clamp(options.sample_hz, 1U, kMaxHz),
                          .copy_bytes = options.memory_bytes / 16 * 13,
                          .cache_bytes = options.memory_bytes / 16 * 3};
  auto sampler = std::make_unique<Sampler>(plan);
  RETURN_IF_ERROR(sampler->Start());
  return WithEndedThreads(std::move(sampler), plan.period_ns);
}

}  // namespace profctl::agent
