#include "agent/sources/sampler/wall_sampler.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "agent/record/progress.h"
#include "agent/sources/sampler/look_pacer.h"
#include "agent/sources/sampler/step_watcher.h"
#include "agent/sources/sampler/ticking_thread.h"

namespace profctl::agent {
namespace {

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
    for (LookPacer pacer(/*shortest_ns=*/4'000'000, /*share=*/0.008);
         thread_.Sleep(pacer.NextPauseNs());) {
      Keep(watcher.Look());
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
