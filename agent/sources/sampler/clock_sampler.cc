#include "agent/sources/sampler/clock_sampler.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agent/os/job_threads.h"
#include "agent/sources/sampler/python_stacks.h"
#include "agent/sources/sampler/run_check.h"
#include "agent/sources/sampler/sample_writer.h"
#include "agent/sources/sampler/ticking_thread.h"
#include "agent/sources/sampler/unsampled_time.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// However low the rate, the clocks are read this often, so as to catch threads that seldom run.
constexpr int64_t kLongestTickNs = 10'000'000;
// A thread's clock is read at every tick until it has stood still for this long.
constexpr int64_t kActiveNs = 1'000'000'000;
// CPU time waits for a tick that finds its thread computing. By chance alone, this many periods of
// it hardly ever pile up, so the thread is one that runs only while the sampler does not.
constexpr int64_t kMaxUnseenPeriods = 8;

struct ClockSample {
  Sample sample;
  SampledStack python;
};

// The threads' clocks. Only the sampler's thread uses it.
class ThreadClocks {
 public:
  ThreadClocks(int64_t period_ns, int64_t tick_ns) : period_ns_(period_ns), tick_ns_(tick_ns) {}

  void Apply(const JobThreads::Changes& changes) {
    for (const uint32_t tid : changes.ended) {
      threads_.erase(tid);
      active_.erase(tid);
    }
    for (const JobThreads::Arrival& arrival : changes.arrived) {
      Thread& thread = threads_.try_emplace(arrival.tid, arrival, period_ns_).first->second;
      Poll(arrival.tid, thread);
    }
  }

  std::vector<ClockSample> Tick() {
    std::vector<ClockSample> samples;
    PollIdle();
    for (auto next = active_.begin(); next != active_.end();) {
      const uint32_t tid = *next++;
      Thread& thread = threads_.at(tid);
      Poll(tid, thread);
      if (MonotonicNs() - thread.ran_ns > kActiveNs) {
        active_.erase(tid);
      } else if (thread.unsampled.ns() >= period_ns_ - (tick_ns_ / 2)) {
        Look(tid, thread, samples);
      }
    }
    return samples;
  }

  bool can_read_python() const { return python_.can_read(); }

 private:
  struct Thread {
    Thread(const JobThreads::Arrival& arrival, int64_t period_ns) : unsampled(arrival, period_ns) {}

    UnsampledTime unsampled;
    RunCheck run_check;
    int64_t ran_ns = 0;     // When its clock was last found to have moved.
    int64_t looked_ns = 0;  // `ran_ns` at the last look.
  };

  void Poll(uint32_t tid, Thread& thread) {
    if (!thread.unsampled.Poll()) return;
    thread.ran_ns = MonotonicNs();
    active_.insert(tid);
  }

  // Visits the other threads in turn.
  void PollIdle() {
    const size_t share = kPollsPerPass * tick_ns_ / kLongestTickNs;
    auto next = threads_.upper_bound(polled_tid_);
    for (size_t count = std::min(threads_.size(), share); count > 0; --count, ++next) {
      if (next == threads_.end()) next = threads_.begin();
      polled_tid_ = next->first;
      if (!active_.contains(polled_tid_)) Poll(polled_tid_, next->second);
    }
  }

  void Look(uint32_t tid, Thread& thread, std::vector<ClockSample>& samples) {
    if (std::exchange(thread.looked_ns, thread.ran_ns) == thread.ran_ns) return;
    const bool computing = thread.run_check.IsComputing(tid);
    if (!computing && thread.unsampled.ns() < kMaxUnseenPeriods * period_ns_) return;
    samples.push_back({{tid, MonotonicNs(), thread.unsampled.TakeAll()},
                       computing ? python_.Read(tid, threads_.size()) : SampledStack()});
  }

  const int64_t period_ns_;
  const int64_t tick_ns_;
  PythonStacks python_;
  std::map<uint32_t, Thread> threads_;
  std::set<uint32_t> active_;
  uint32_t polled_tid_ = 0;
};

class ClockSampler final : public Source {
 public:
  ClockSampler(const SamplingPlan& plan, std::string_view why) : plan_(plan), why_(why) {}

  absl::Status Start() {
    return thread_.Start("profctl-sample", [this] { Run(); });
  }

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    JobThreads::Changes changes = job_threads_.Update(pass.recording_tids);
    std::vector<ClockSample> samples;
    {
      const MutexLock lock(mutex_);
      if (!changes.arrived.empty() || !changes.ended.empty()) {
        changes_.push_back(std::move(changes));
      }
      samples.swap(samples_);
      bytes_ = 0;
      sink.CountDropped(std::exchange(dropped_, 0));
    }
    for (const ClockSample& each : samples) {
      SampleWriter::AddNamed(each.sample, each.python.frames(), sink);
    }
  }

  std::string method() const override { return "cpu_clocks"; }

  std::string note() const override {
    const MutexLock lock(mutex_);
    const std::string python = PythonStacks::Note(can_read_python_);
    return absl::StrCat(why_,
                        ", so samples have no native frames: they show only the thread, span and "
                        "Python function that used the CPU",
                        python.empty() ? "" : "; ", python);
  }

 private:
  void Run() {
    const int64_t tick_ns = std::min(plan_.period_ns, kLongestTickNs);
    ThreadClocks clocks(plan_.period_ns, tick_ns);
    // Regular ticks could keep step with a loop of the job's.
    std::minstd_rand random(MonotonicNs());
    std::uniform_int_distribution<int64_t> pause_ns(tick_ns * 3 / 4, tick_ns * 5 / 4);
    for (int64_t next_ns = MonotonicNs();;) {
      next_ns = std::max(next_ns + pause_ns(random), MonotonicNs() + (tick_ns / 2));
      if (!thread_.Sleep(next_ns - MonotonicNs())) return;
      std::vector<JobThreads::Changes> changes;
      {
        const MutexLock lock(mutex_);
        changes.swap(changes_);
      }
      for (const JobThreads::Changes& each : changes) clocks.Apply(each);
      Keep(clocks.Tick(), clocks);
    }
  }

  void Keep(std::vector<ClockSample> samples, const ThreadClocks& clocks) {
    const MutexLock lock(mutex_);
    can_read_python_ = clocks.can_read_python();
    for (ClockSample& each : samples) {
      bytes_ += sizeof each + each.python.text.size();
      if (bytes_ <= plan_.copy_bytes) {
        samples_.push_back(std::move(each));
      } else {
        ++dropped_;
      }
    }
  }

  const SamplingPlan plan_;
  const std::string why_;
  JobThreads job_threads_;
  mutable Mutex mutex_;
  std::vector<JobThreads::Changes> changes_ ABSL_GUARDED_BY(mutex_);
  std::vector<ClockSample> samples_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  bool can_read_python_ ABSL_GUARDED_BY(mutex_) = true;
  TickingThread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartClockSampler(const SamplingPlan& plan,
                                                          std::string_view why) {
  auto sampler = std::make_unique<ClockSampler>(plan, why);
  RETURN_IF_ERROR(sampler->Start());
  return sampler;
}

}  // namespace profctl::agent
