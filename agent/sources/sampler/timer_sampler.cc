#include "agent/sources/sampler/timer_sampler.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/os/cpu_timer.h"
#include "agent/os/job_threads.h"
#include "agent/sources/sampler/sample_writer.h"
#include "agent/sources/sampler/unsampled_time.h"
#include "agent/unwind/signal_copier.h"

namespace profctl::agent {
namespace {

class TimerSampler final : public Source {
 public:
  TimerSampler(const SamplingPlan& plan, std::unique_ptr<SignalCopier> copier, std::string_view why)
      : period_ns_(plan.period_ns),
        why_(why),
        copier_(std::move(copier)),
        writer_(plan.cache_bytes) {}

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    // The job may have taken the signal for itself.
    if (const int signal = ClaimCopySignal(); std::exchange(signal_, signal) != signal) {
      for (auto& [tid, thread] : threads_) {
        thread.timer.Stop();
        thread.unsampled.Restart();
        Start(tid, thread, sink);
      }
    }
    writer_.BeginPass();
    sink.CountDropped(copier_->Take([&](const SignalCopier::Copy& copy) {
      writer_.Add({copy.tid, copy.time_ns, copy.periods * period_ns_}, copy.stack, sink,
                  copy.python);
      if (const auto found = threads_.find(copy.tid); found != threads_.end()) {
        found->second.unsampled.Restart();
      }
    }));
    const JobThreads::Changes changes = job_threads_.Update(pass.recording_tids);
    for (const uint32_t tid : changes.ended) threads_.erase(tid);
    for (const JobThreads::Arrival& arrival : changes.arrived) {
      Start(arrival.tid, threads_.try_emplace(arrival.tid, arrival, period_ns_).first->second,
            sink);
    }
    Poll(sink);
  }

  std::string method() const override { return "cpu_timers"; }

  std::string note() const override {
    return absl::StrCat(why_, ", so CPU-time timers send signal ", signal_,
                        " instead: they fire no faster than the kernel's tick, and miss threads "
                        "that block the signal");
  }

 private:
  struct Thread {
    Thread(const JobThreads::Arrival& arrival, int64_t period_ns) : unsampled(arrival, period_ns) {}

    UnsampledTime unsampled;  // CPU time since the last sample, while the timer runs.
    CpuTimer timer;
  };

  // A thread that blocks the signal gets no timer: it might receive the signal with sigwait, or in
  // a ppoll that the signal would interrupt.
  bool BlocksSignal(uint32_t tid) const {
    const std::optional<ThreadStatus> status = ReadThreadStatus(tid);
    return signal_ == 0 || (status && ((status->blocked_signals >> (signal_ - 1)) & 1) != 0);
  }

  void Start(uint32_t tid, Thread& thread, SourceSink& sink) {
    thread.unsampled.Poll();
    if (!BlocksSignal(tid) && thread.timer.Start(tid, signal_, period_ns_)) {
      thread.unsampled.AddWithoutStacks(sink);
    } else if (thread.unsampled.ns() > period_ns_ + kBlockedSignalGraceNs) {
      thread.unsampled.CountAsDropped(sink);
    }
  }

  // Looks, in turn, for threads that run and give no samples.
  void Poll(SourceSink& sink) {
    auto next = threads_.upper_bound(polled_tid_);
    for (size_t count = std::min(threads_.size(), kPollsPerPass); count > 0; --count, ++next) {
      if (next == threads_.end()) next = threads_.begin();
      auto& [tid, thread] = *next;
      polled_tid_ = tid;
      if (!thread.unsampled.Poll()) continue;
      if (!thread.timer.running()) {
        Start(tid, thread, sink);
      } else if (thread.unsampled.ns() > period_ns_ + kBlockedSignalGraceNs && BlocksSignal(tid)) {
        thread.timer.Stop();
      }
    }
  }

  // Threads block every signal for a moment, in pthread_create or in the handler itself. So a
  // thread counts as blocking the signal only after this much extra CPU time without a sample.
  static constexpr int64_t kBlockedSignalGraceNs = 50'000'000;

  const int64_t period_ns_;
  const std::string why_;
  const std::unique_ptr<SignalCopier> copier_;
  SampleWriter writer_;
  JobThreads job_threads_;
  std::map<uint32_t, Thread> threads_;
  int signal_ = ClaimCopySignal();
  uint32_t polled_tid_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartTimerSampler(const SamplingPlan& plan,
                                                          std::string_view why) {
  std::unique_ptr<SignalCopier> copier = SignalCopier::Start(plan.copy_bytes);
  if (copier == nullptr) {
    return absl::UnavailableError("PROFCTL_BUFFER_MB leaves no room for timers' samples");
  }
  if (ClaimCopySignal() == 0) {
    return absl::UnavailableError("no real-time signal is free for timers");
  }
  return std::make_unique<TimerSampler>(plan, std::move(copier), why);
}

}  // namespace profctl::agent
