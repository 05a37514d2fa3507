#include "agent/sources/sampler/perf_sampler.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agent/os/job_threads.h"
#include "agent/os/perf_access.h"
#include "agent/os/perf_ring.h"
#include "agent/sources/sampler/python_follower.h"
#include "agent/sources/sampler/python_stacks.h"
#include "agent/sources/sampler/sample_writer.h"
#include "agent/sources/sampler/unsampled_time.h"
#include "agent/unwind/frame_reader.h"
#include "agent/unwind/perf_stack.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// Every sample takes its full size in the ring, so a thread gets longer copies only once its stack
// has proved deep.
constexpr size_t kShortCopyBytes = 15 << 10;
constexpr size_t kLongCopyBytes = kMaxPerfCopyBytes;
constexpr size_t kMinSamplesInRing = 4;
constexpr size_t kMinRingBytes = std::bit_ceil(kShortCopyBytes * kMinSamplesInRing);
// A ring is large enough if the drain can be this late.
constexpr int64_t kSlackNs = 250'000'000;
// A thread with no sample for this long and two periods may lose its ring to another.
constexpr int64_t kIdleNs = 100'000'000;

class PerfSampler final : public Source {
 public:
  PerfSampler(const SamplingPlan& plan, const PerfAccess& access, const perf_event_attr& event)
      : period_ns_(plan.period_ns),
        budget_bytes_(std::min(plan.copy_bytes, access.lockable_bytes)),
        clock_offset_ns_(access.clock_offset_ns),
        python_bytes_(plan.cache_bytes / 4),
        event_(event),
        writer_(plan.cache_bytes - python_bytes_) {}

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    now_ns_ = MonotonicNs();
    writer_.BeginPass();
    if (python_ == nullptr && CurrentPythonThreadReader() != nullptr) FollowPython(sink);
    const JobThreads::Changes changes = job_threads_.Update(pass.recording_tids);
    for (Thread* thread : sampled_) Read(*thread, pass.closing, sink);
    for (const uint32_t tid : changes.ended) {
      Thread& thread = threads_.at(tid);
      Read(thread, /*last=*/true, sink);
      SetRing(thread, {});
      threads_.erase(tid);
    }
    for (const JobThreads::Arrival& arrival : changes.arrived) {
      threads_.emplace(arrival.tid, Thread{arrival.tid, {arrival, period_ns_}});
    }
    for (const JobThreads::Arrival& arrival : changes.arrived) {
      Consider(threads_.at(arrival.tid), sink);
    }
    PollUnsampled(sink);
    for (Thread* thread : std::vector(sampled_)) {
      if (thread->sampled_ns == now_ns_) Grow(*thread, sink);
    }
  }

  std::string method() const override { return "perf_events"; }

  std::string note() const override {
    std::string python = PythonStacks::Note(python_ == nullptr || python_->can_read());
    if (event_.exclude_kernel == 0) return python;
    return absl::StrCat(
        python, python.empty() ? "" : "; ",
        "time inside the kernel is not sampled, since that needs kernel.perf_event_paranoid <= 1");
  }

 private:
  struct Thread {
    uint32_t tid;
    UnsampledTime unsampled;
    PerfRing ring;
    size_t copy_bytes = kShortCopyBytes;
    bool is_deep = false;
    int64_t sampled_ns = 0;  // The last pass that found it running.
    // Set from when the ring is found full until the kernel reports how many samples it lost.
    std::optional<int64_t> full_since_ns;
    int64_t full_until_ns = 0;
  };

  // The rings that are open wake nobody, so their threads get new ones.
  void FollowPython(SourceSink& sink) {
    python_ = std::make_unique<PythonFollower>(python_bytes_);
    for (Thread* thread : std::vector(sampled_)) {
      Read(*thread, /*last=*/true, sink);
      SetRing(*thread, {});
      thread->unsampled.Restart();
    }
  }

  // Returns whether a longer copy would have given more frames.
  bool Add(const Sample& sample, const StackCopy& stack, SourceSink& sink) {
    if (python_ == nullptr) return writer_.Add(sample, stack, sink);
    const PythonFollower::Match match = python_->Find(sample.tid, sample.time_ns);
    if (match.goes_with_native) return writer_.Add(sample, stack, sink, match.python.frames());
    SampleWriter::AddNamed(sample, match.python.frames(), sink);
    return false;
  }

  void Read(Thread& thread, bool last, SourceSink& sink) {
    int64_t time_ns = 0;
    const size_t held =
        thread.ring.Read([&](const perf_event_header& header, std::string_view body) {
          thread.full_since_ns.reset();
          if (header.type == PERF_RECORD_LOST) {
            TakeField(body);
            sink.CountDropped(TakeField(body));
          }
          if (header.type != PERF_RECORD_SAMPLE) return;
          time_ns = static_cast<int64_t>(TakeField(body)) + clock_offset_ns_;
          const StackCopy stack = ParseStack(body);
          const bool cut = Add({thread.tid, time_ns, period_ns_}, stack, sink);
          thread.is_deep |= cut && stack.bytes.size() == thread.copy_bytes;
          thread.sampled_ns = now_ns_;
        });
    if (held > 0 && held + std::bit_ceil(thread.copy_bytes) > thread.ring.bytes()) {
      thread.full_since_ns = time_ns;
      thread.full_until_ns = MonotonicNs();
    }
    // The kernel reports its count of losses only with a later sample. If this is the last read,
    // count the most that can have been lost instead.
    if (last && thread.full_since_ns) {
      sink.CountDropped((thread.full_until_ns - *thread.full_since_ns) / period_ns_);
      thread.full_since_ns.reset();
    }
  }

  // Visits the threads without a ring in turn.
  void PollUnsampled(SourceSink& sink) {
    if (sampled_.size() == threads_.size()) return;
    auto next = threads_.upper_bound(polled_tid_);
    for (size_t count = std::min(threads_.size(), kPollsPerPass); count > 0; --count, ++next) {
      if (next == threads_.end()) next = threads_.begin();
      polled_tid_ = next->first;
      if (next->second.ring.bytes() == 0) Consider(next->second, sink);
    }
  }

  // An idle thread gets a ring only while there is plenty of room.
  void Consider(Thread& thread, SourceSink& sink) {
    thread.unsampled.Poll();
    const bool running = thread.unsampled.ns() >= period_ns_;
    if (!running && (short_of_room_ || used_bytes_ + kMinRingBytes > budget_bytes_ / 4 * 3)) return;
    thread.is_deep = false;
    size_t bytes = Share(threads_.size(), kShortCopyBytes);
    while (bytes > kMinRingBytes && !Fits(thread, bytes)) bytes /= 2;
    if (running) MakeRoom(thread, bytes, sink);
    if (Open(thread, bytes, sink) || (bytes > kMinRingBytes && Open(thread, kMinRingBytes, sink))) {
      if (running) thread.sampled_ns = now_ns_;
      thread.unsampled.AddWithoutStacks(sink);
    } else if (ReadThreadCpuNs(thread.tid)) {
      short_of_room_ = true;
      thread.unsampled.CountAsDropped(sink);
    }
  }

  // Grows a running thread's ring to its share of the budget among the running threads.
  void Grow(Thread& thread, SourceSink& sink) {
    const size_t running =
        std::ranges::count_if(sampled_, [&](Thread* each) { return !IsIdle(*each); });
    const size_t copy_bytes = thread.is_deep ? kLongCopyBytes : kShortCopyBytes;
    const size_t bytes = Share(running, copy_bytes);
    if (bytes <= thread.ring.bytes() && copy_bytes == thread.copy_bytes) return;
    if (now_ns_ < regrow_ns_) return;
    if (!MakeRoom(thread, bytes, sink) || !Open(thread, bytes, sink)) {
      regrow_ns_ = now_ns_ + kIdleNs;
    }
  }

  size_t Share(size_t threads, size_t copy_bytes) const {
    const size_t enough = std::bit_ceil(copy_bytes * (kSlackNs / period_ns_));
    return std::max(std::min(std::bit_floor(budget_bytes_ / (threads + 1)), enough),
                    std::bit_ceil(copy_bytes * kMinSamplesInRing));
  }

  bool IsIdle(const Thread& thread) const {
    return now_ns_ - thread.sampled_ns > kIdleNs + (2 * period_ns_);
  }

  bool Fits(const Thread& thread, size_t bytes) const {
    return used_bytes_ - PerfRing::Cost(thread.ring.bytes()) + PerfRing::Cost(bytes) <=
           budget_bytes_;
  }

  // Takes rings from the threads that have been idle longest, and then halves rings larger than
  // `bytes`.
  bool MakeRoom(const Thread& thread, size_t bytes, SourceSink& sink) {
    while (!Fits(thread, bytes)) {
      if (sampled_.empty()) return false;
      Thread& idlest = **std::ranges::min_element(sampled_, {}, &Thread::sampled_ns);
      if (IsIdle(idlest)) {
        short_of_room_ = true;
        Read(idlest, /*last=*/true, sink);
        SetRing(idlest, {});
        idlest.unsampled.Restart();
        continue;
      }
      Thread& largest = **std::ranges::max_element(
          sampled_, {}, [](const Thread* each) { return each->ring.bytes(); });
      const size_t half = largest.ring.bytes() / 2;
      if (half < bytes) return false;
      if (half < kLongCopyBytes * kMinSamplesInRing) largest.is_deep = false;
      if (!Open(largest, half, sink)) return false;
    }
    return true;
  }

  // Keeps the thread's old ring if it fails.
  bool Open(Thread& thread, size_t bytes, SourceSink& sink) {
    if (!Fits(thread, bytes)) return false;
    perf_event_attr event = event_;
    event.sample_stack_user = thread.is_deep ? kLongCopyBytes : kShortCopyBytes;
    absl::StatusOr<PerfRing> ring = python_ != nullptr ? python_->OpenRing(event, thread.tid, bytes)
                                                       : PerfRing::Open(event, thread.tid, bytes);
    if (!ring.ok()) return false;
    Read(thread, /*last=*/true, sink);
    SetRing(thread, *std::move(ring));
    thread.copy_bytes = event.sample_stack_user;
    return true;
  }

  void SetRing(Thread& thread, PerfRing ring) {
    used_bytes_ += PerfRing::Cost(ring.bytes()) - PerfRing::Cost(thread.ring.bytes());
    std::erase(sampled_, &thread);
    if (ring.bytes() != 0) sampled_.push_back(&thread);
    if (ring.bytes() == 0 && python_ != nullptr) python_->Forget(thread.tid);
    thread.ring = std::move(ring);
  }

  const int64_t period_ns_;
  const size_t budget_bytes_;
  const int64_t clock_offset_ns_;
  const size_t python_bytes_;
  const perf_event_attr event_;
  SampleWriter writer_;
  std::unique_ptr<PythonFollower> python_;  // Null until the process has Python frames to read.
  JobThreads job_threads_;
  std::map<uint32_t, Thread> threads_;
  std::vector<Thread*> sampled_;  // Those with a ring.
  size_t used_bytes_ = 0;
  bool short_of_room_ = false;
  uint32_t polled_tid_ = 0;
  int64_t now_ns_ = 0;
  int64_t regrow_ns_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> StartPerfSampler(const SamplingPlan& plan) {
  ASSIGN_OR_RETURN(const PerfAccess access, TryPerfEvents(kMinRingBytes));
  if (std::min(plan.copy_bytes, access.lockable_bytes) < 2 * PerfRing::Cost(kMinRingBytes)) {
    return absl::ResourceExhaustedError("too little memory, see PROFCTL_BUFFER_MB and ulimit -l");
  }
  absl::Status tried;
  for (const bool in_kernel : {true, false}) {
    const perf_event_attr event = SamplingEvent(plan.period_ns, in_kernel, kShortCopyBytes);
    tried = PerfRing::Open(event, 0, kPageBytes).status();
    if (tried.ok()) return std::make_unique<PerfSampler>(plan, access, event);
  }
  return tried;
}

}  // namespace profctl::agent
