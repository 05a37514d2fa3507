#include "agent/sources/sampler/wall_sampler.h"

#include <algorithm>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "agent/record/progress.h"
#include "agent/sources/sampler/step_watcher.h"
#include "agent/sources/sampler/ticking_thread.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

constexpr int64_t kShortestLookIntervalNs = 4'000'000;
// The interval is this many times the CPU time that a look takes, waking up included.
constexpr int64_t kIntervalPerCost = 125;
// Dearer looks are those that index a library's symbols or the host's processes, which is done
// once.
constexpr int64_t kDearestLookNs = 2'000'000;
// The cost is averaged over about so many looks. If each set the next interval, shallow stacks
// would be seen more often than deep ones.
constexpr int64_t kAveragedLooks = 16;
// Only a drain that has stalled lets this many wait.
constexpr size_t kMaxWaitingSamples = 256;

class WallSampler final : public Source {
 public:
  absl::Status Start() {
    return thread_.Start("profctl-wall", [this] { Run(); });
  }

  void Collect(const SourcePass& /*pass*/, SourceSink& sink) override {
    std::vector<WallSample> samples;
    {
      const MutexLock lock(mutex_);
      samples.swap(samples_);
    }
    for (const WallSample& sample : samples) {
      std::string args;
      trace::AppendArg(args, {trace::kStateArg, trace::WallStateName(sample.state)});
      if (const std::string call = SystemCallName(sample.system_call); !call.empty()) {
        trace::AppendArg(args, {trace::kSystemCallArg, std::string_view(call)});
      }
      sink.AddToThread(sample.tid, sample.time_ns,
                       {trace::Kind::kWallSample, StackText(sample.stack.frames())},
                       trace::Args(args));
    }
  }

  bool applies() const override { return LeadingThread() != 0; }
  std::string method() const override { return "proc"; }

 private:
  void Run() {
    StepWatcher watcher;
    // Regular looks could keep step with a loop of the job's.
    std::minstd_rand random(MonotonicNs());
    std::uniform_real_distribution<double> jitter(0.5, 1.5);
    int64_t cost_ns = 0;
    int64_t cpu_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
    for (int64_t looks = 1;; ++looks) {
      const int64_t interval_ns = std::max(kShortestLookIntervalNs, cost_ns * kIntervalPerCost);
      const double pause_ns = static_cast<double>(interval_ns) * jitter(random);
      if (!thread_.Sleep(static_cast<int64_t>(pause_ns))) return;
      Keep(watcher.Look());
      const int64_t before_ns = std::exchange(cpu_ns, ReadClockNs(CLOCK_THREAD_CPUTIME_ID));
      // The first look sets things up.
      if (looks == 1) continue;
      cost_ns += (std::min(cpu_ns - before_ns, kDearestLookNs) - cost_ns) / kAveragedLooks;
    }
  }

  void Keep(std::vector<WallSample> samples) {
    const MutexLock lock(mutex_);
    if (samples_.size() >= kMaxWaitingSamples) return;
    std::ranges::move(samples, std::back_inserter(samples_));
  }

  Mutex mutex_;
  std::vector<WallSample> samples_ ABSL_GUARDED_BY(mutex_);
  TickingThread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartWallSampler(const SourceOptions& /*options*/) {
  auto sampler = std::make_unique<WallSampler>();
  RETURN_IF_ERROR(sampler->Start());
  return sampler;
}

}  // namespace profctl::agent
