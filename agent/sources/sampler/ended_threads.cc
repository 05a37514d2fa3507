#include "agent/sources/sampler/ended_threads.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/os/job_threads.h"
#include "agent/sources/sampler/young_threads.h"
#include "base/hash_table.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

constexpr int64_t kEndedPollNs = 100'000'000;
// Polling may use at most 1/kPollingShare of a core.
constexpr int64_t kPollingShare = 500;
// Less unsampled time than this many periods may be only the agent's own threads, or rounding.
constexpr int64_t kLeastPeriods = 3;

class EndedThreads final : public Source, private SourceSink {
 public:
  EndedThreads(std::unique_ptr<Source> sampler, int64_t period_ns)
      : sampler_(std::move(sampler)), period_ns_(period_ns) {
    Poll();
    unsampled_ns_ = 0;
    for (auto& [tid, thread] : threads_) thread.accounted_ns = thread.cpu_ns;
  }

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    sink_ = &sink;
    sampler_->Collect(pass, *this);
    const int64_t now_ns = MonotonicNs();
    if (now_ns < next_poll_ns_) return;
    Poll();
    if (unsampled_ns_ < kLeastPeriods * period_ns_) return;
    UpdateStacks();
    std::string args;
    trace::AppendArg(args, {trace::kDurationArg, period_ns_});
    for (; unsampled_ns_ >= period_ns_; unsampled_ns_ -= period_ns_) {
      // Each stack stands for an equal share, since they were seen at random moments.
      const std::string_view frames =
          stacks_.empty() ? "" : std::string_view(stacks_[stack_turn_++ % stacks_.size()]);
      sink.AddToProcess(now_ns, {trace::Kind::kSample, absl::StrCat(frames, kEndedThreadsFrame)},
                        trace::Args(args));
    }
  }

  std::string method() const override { return sampler_->method(); }
  std::string note() const override { return sampler_->note(); }

 private:
  struct Thread {
    int64_t cpu_ns = 0;
    int64_t accounted_ns = 0;  // CPU time that was sampled, or used before sampling began.
  };

  // Young threads are looked for only in a job that turns out to have them. If that cannot be done,
  // their time has no frames.
  void UpdateStacks() {
    if (!young_) young_.emplace().Start().IgnoreError();
    if (std::vector<std::string> seen = young_->TakeStacks(); !seen.empty()) {
      stacks_ = std::move(seen);
    }
  }

  // Adds to `unsampled_ns_` the CPU time of the threads that have ended since the last poll, less
  // what was sampled.
  void Poll() {
    const int64_t cost_before_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
    const std::vector<uint32_t> tids = ListThreads();
    if (tids.empty()) return;  // The job may be out of descriptors for the moment.
    for (const uint32_t tid : tids) threads_.try_emplace(tid);
    int64_t ended_ns = ReadClockNs(CLOCK_PROCESS_CPUTIME_ID);
    std::erase_if(threads_, [&](auto& entry) {
      const std::optional<int64_t> cpu_ns = ReadThreadCpuNs(entry.first);
      entry.second.cpu_ns = cpu_ns.value_or(0);
      ended_ns -= entry.second.cpu_ns;
      if (!cpu_ns) unsampled_ns_ -= entry.second.accounted_ns;
      return !cpu_ns;
    });
    unsampled_ns_ += ended_ns - std::exchange(ended_ns_, ended_ns);
    const int64_t cost_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - cost_before_ns;
    next_poll_ns_ = MonotonicNs() + std::max(kEndedPollNs, cost_ns * kPollingShare);
  }

  void AddToThread(uint32_t tid, int64_t time_ns, const trace::Name& name,
                   trace::Args args) override {
    threads_[tid].accounted_ns += args.Find<int64_t>(trace::kDurationArg).value_or(0);
    sink_->AddToThread(tid, time_ns, name, args);
  }
  void AddToProcess(int64_t time_ns, const trace::Name& name, trace::Args args) override {
    sink_->AddToProcess(time_ns, name, args);
  }
  void SetScheduled(uint32_t tid, bool scheduled) override { sink_->SetScheduled(tid, scheduled); }
  void CountDropped(uint64_t events) override { sink_->CountDropped(events); }

  const std::unique_ptr<Source> sampler_;
  const int64_t period_ns_;
  SourceSink* sink_ = nullptr;
  HashMap<uint32_t, Thread> threads_;
  std::optional<YoungThreads> young_;
  std::vector<std::string> stacks_;  // The latest that it has seen.
  size_t stack_turn_ = 0;
  int64_t ended_ns_ = 0;
  int64_t unsampled_ns_ = 0;
  int64_t next_poll_ns_ = 0;
};

}  // namespace

std::unique_ptr<Source> WithEndedThreads(std::unique_ptr<Source> sampler, int64_t period_ns) {
  return std::make_unique<EndedThreads>(std::move(sampler), period_ns);
}

}  // namespace profctl::agent
