#include "agent/sources/scheduler/scheduler.h"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/os/job_threads.h"
#include "agent/os/perf_access.h"
#include "agent/record/step_split.h"
#include "agent/sources/scheduler/switch_follower.h"
#include "base/hash_table.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// One off-CPU interval takes 32 bytes in a ring.
constexpr size_t kRoomyRingBytes = 32 << 10;
constexpr size_t kMaxRingBytes = 256 << 10;
constexpr int64_t kLongIntervalNs = 1'000'000'000;
// Opening a ring takes some tens of microseconds.
constexpr int kOpensAtFirst = 128;
constexpr int kOpensPerPass = 32;
constexpr int64_t kRetryNs = 200'000'000;

class SwitchRecords final : public Source {
 public:
  SwitchRecords(size_t budget_bytes, int64_t clock_offset_ns)
      : budget_bytes_(budget_bytes), clock_offset_ns_(clock_offset_ns) {}

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    const int64_t now_ns = MonotonicNs();
    opens_left_ = ++passes_ == 1 ? kOpensAtFirst : kOpensPerPass;
    TakeChanges(job_threads_.Update(pass.recording_tids, HasRoom(/*recording=*/false)), sink);
    for (const uint32_t tid : pass.recording_tids) {
      const auto found = threads_.find(tid);
      if (found == threads_.end()) continue;
      Thread& thread = found->second;
      const bool was_recording = std::exchange(thread.recording, true);
      if (!Follow(thread, now_ns, sink)) continue;
      if (!was_recording && thread.follower.CatchUpWithNewThread(last_pass_ns_)) {
        thread.whole_from_pass = passes_;
      }
    }
    for (auto& [tid, thread] : threads_) {
      Follow(thread, now_ns, sink);
      if (thread.follower.ring_bytes() == 0) continue;
      Read(thread, sink);
      // A thread that records nothing and never runs would only be noise.
      if (thread.recording || thread.follower.has_run()) {
        thread.follower.AddInProgress(now_ns, pass.closing ? 0 : kLongIntervalNs, sink);
      }
      const bool whole = passes_ >= thread.whole_from_pass;
      if (std::exchange(thread.scheduled, whole) != whole) sink.SetScheduled(tid, whole);
    }
    last_pass_ns_ = now_ns;
  }

  std::string method() const override { return "perf_events"; }

  std::string note() const override {
    if (shortfall_.empty()) return "";
    return absl::StrCat("some threads' spans have no split (", shortfall_, ")");
  }

 private:
  struct Thread {
    SwitchFollower follower;
    bool recording = false;
    bool scheduled = false;
    // The first pass whose records are complete. SetScheduled in a pass covers all the time since
    // the pass before.
    uint64_t whole_from_pass = 0;
  };

  void TakeChanges(const JobThreads::Changes& changes, SourceSink& sink) {
    // The drain may need one more pass for a thread's last spans.
    for (; !ended_.empty() && ended_.front().first + 2 <= passes_; ended_.pop_front()) {
      const uint32_t tid = ended_.front().second;
      const auto same_tid = threads_.find(tid);
      sink.SetScheduled(tid, same_tid != threads_.end() && same_tid->second.scheduled);
    }
    for (const uint32_t tid : changes.ended) {
      Thread& thread = threads_.at(tid);
      const bool lost = thread.follower.Read(sink).lost;
      if (thread.scheduled && lost) sink.SetScheduled(tid, false);
      if (thread.scheduled && !lost) ended_.emplace_back(passes_, tid);
      used_bytes_ -= PerfRing::Cost(thread.follower.ring_bytes());
      threads_.erase(tid);
    }
    for (const JobThreads::Arrival& arrival : changes.arrived) {
      threads_.emplace(arrival.tid, Thread{{arrival.tid, clock_offset_ns_}});
    }
  }

  // Threads that record nothing leave room for those that do, and all leave room to grow.
  bool HasRoom(bool recording) const {
    return used_bytes_ + PerfRing::Cost(kPageBytes) <= budget_bytes_ / 8 * (recording ? 7 : 3);
  }

  // Returns whether it began to follow the thread just now.
  bool Follow(Thread& thread, int64_t now_ns, SourceSink& sink) {
    if (thread.follower.ring_bytes() != 0 || opens_left_ == 0 || now_ns < retry_ns_) return false;
    if (!HasRoom(thread.recording)) {
      if (thread.recording) shortfall_ = "too many threads for PROFCTL_BUFFER_MB or ulimit -l";
      return false;
    }
    --opens_left_;
    const bool roomy = used_bytes_ + kRoomyRingBytes < budget_bytes_ / 4;
    absl::Status opened = Open(thread, roomy ? kRoomyRingBytes : kPageBytes, sink);
    if (roomy && !opened.ok()) opened = Open(thread, kPageBytes, sink);
    if (opened.ok()) {
      thread.whole_from_pass = passes_ + 1;
    } else if (!absl::IsNotFound(opened)) {
      shortfall_ = opened.message();
      retry_ns_ = now_ns + kRetryNs;
    }
    return opened.ok();
  }

  void Read(Thread& thread, SourceSink& sink) {
    const SwitchFollower::Reading reading = thread.follower.Read(sink);
    if (reading.lost) thread.whole_from_pass = passes_ + 1;
    const size_t bytes = thread.follower.ring_bytes();
    if (!reading.crowded || last_pass_ns_ < retry_ns_) return;
    for (size_t larger = std::min(bytes * 8, kMaxRingBytes); larger > bytes; larger /= 2) {
      if (used_bytes_ + PerfRing::Cost(larger) > budget_bytes_) continue;
      if (!Open(thread, larger, sink).ok()) retry_ns_ = last_pass_ns_ + kRetryNs;
      return;
    }
  }

  absl::Status Open(Thread& thread, size_t bytes, SourceSink& sink) {
    used_bytes_ -= PerfRing::Cost(thread.follower.ring_bytes());
    absl::Status opened = thread.follower.Open(bytes, sink);
    used_bytes_ += PerfRing::Cost(thread.follower.ring_bytes());
    return opened;
  }

  const size_t budget_bytes_;
  const int64_t clock_offset_ns_;
  JobThreads job_threads_;
  HashMap<uint32_t, Thread> threads_;
  std::deque<std::pair<uint64_t, uint32_t>> ended_;  // The pass, and the tid.
  size_t used_bytes_ = 0;
  uint64_t passes_ = 0;
  int opens_left_ = 0;
  int64_t last_pass_ns_ = MonotonicNs();
  int64_t retry_ns_ = 0;
  std::string shortfall_;
};

// The fallback without perf events. The job's own threads measure: see agent/record/step_split.h.
class StepStatistics final : public Source {
 public:
  explicit StepStatistics(std::string_view why) : why_(why) {}
  ~StepStatistics() override { StopSplittingSteps(); }

  void Collect(const SourcePass& /*pass*/, SourceSink& /*sink*/) override {}

  std::string method() const override { return "schedstat"; }

  std::string note() const override {
    return absl::StrCat("perf events are not available (", why_,
                        "), so only steps are split into running, preempted and blocked, from the "
                        "scheduler's statistics");
  }

 private:
  const std::string why_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartScheduler(const SourceOptions& options) {
  const absl::StatusOr<PerfAccess> access = TryPerfEvents(kPageBytes);
  if (access.ok()) {
    return std::make_unique<SwitchRecords>(std::min(options.memory_bytes, access->lockable_bytes),
                                           access->clock_offset_ns);
  }
  if (StartSplittingSteps()) return std::make_unique<StepStatistics>(access.status().message());
  return absl::UnavailableError(absl::StrCat("neither perf events (", access.status().message(),
                                             ") nor the scheduler's statistics are available"));
}

}  // namespace profctl::agent
