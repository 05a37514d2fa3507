#include "agent/consumers/recorder.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/consumers/session.h"
#include "agent/os/background_thread.h"
#include "agent/record/this_thread.h"
#include "agent/record/ticks.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// How long a ring waits before it tries again, after memory ran out.
constexpr int64_t kRetryNs = 1'000'000'000;
// A drain that is stuck must not hold up the job's exit for longer.
constexpr int64_t kJoinNs = 1'000'000'000;

// How the memory cap is divided. The last sixteenth is for the logs and the chunk being packed. The
// GPU source borrows from the buffers while it runs.
size_t BufferBytes(size_t cap) { return cap / 16 * 8; }
size_t SourceBytes(size_t cap) { return cap / 16 * 2; }
size_t QueueBytes(size_t cap) { return cap / 16 * 4; }
size_t KeptBytes(size_t cap) { return cap / 16; }
size_t ChunkBytes(size_t cap) { return std::min<size_t>(cap / 32, 256 << 10); }

}  // namespace

absl::Status CheckNotForked() {
  if (!InForkedChild()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked from one whose agent had started, and cannot have its own; call "
      "Serve only after forking, or exec in the child");
}

absl::StatusOr<Recorder*> Recorder::Start(const RecorderOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  static constinit Mutex mutex;
  static constinit Recorder* recorder = nullptr;
  const MutexLock lock(mutex);
  if (recorder != nullptr) return recorder;

  std::unique_ptr<Recorder> made(new Recorder(options));
  ticks_are_tsc.store(options.allow_tsc && TscIsReliable(), std::memory_order_relaxed);
  RETURN_IF_ERROR(WatchExitsAndForks());
  return recorder = made.release();
}

size_t Recorder::ring_bytes() const { return QueueBytes(options_.memory_bytes) / 4 * 3; }

absl::Status Recorder::ReserveArena() {
  if (arena_ != nullptr) return absl::OkStatus();
  const size_t bytes = BufferBytes(options_.memory_bytes);
  auto arena = std::make_unique<Arena>(bytes);
  if (!arena->ok()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the process is out of memory, and cannot reserve ", bytes >> 20,
                     " MB for events; raise its ulimit -v or -l, or lower PROFCTL_BUFFER_MB"));
  }
  drain_.emplace(*arena, KeptBytes(options_.memory_bytes));
  InstallArena(*arena);
  arena_ = std::move(arena);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Consumer>> Recorder::Subscribe(const ConsumerOptions& options) {
  const MutexLock lock(mutex_);
  RETURN_IF_ERROR(ReserveArena());
  if (!running_) {
    ASSIGN_OR_RETURN(thread_, StartBackgroundThread("profctl-drain", [this] { Run(); }));
    running_ = true;
  }
  changed_.SignalAll();
  return subscribers_.emplace_back(std::make_shared<Consumer>(options)).consumer;
}

void Recorder::Flush() {
  const MutexLock lock(mutex_);
  const uint64_t flush = ++flushes_asked_;
  changed_.SignalAll();
  while (running_ && flushes_done_ < flush) changed_.Wait(mutex_);
}

void Recorder::JoinIfUnused() {
  if (InForkedChild()) return;
  const auto is_stopped = [](const Subscriber& each) {
    return each.consumer->finished() || each.consumer->stop_request().has_value();
  };
  BackgroundThread ending;
  {
    const MutexLock lock(mutex_);
    changed_.SignalAll();
    for (const int64_t until_ns = MonotonicNs() + kJoinNs; running_;) {
      const int64_t left_ns = until_ns - MonotonicNs();
      if (left_ns <= 0 || !std::ranges::all_of(subscribers_, is_stopped)) return;
      changed_.WaitFor(mutex_, left_ns);
    }
    ending = std::move(thread_);
  }
  ending.Join();
}

void Recorder::Run() {
  for (;;) {
    bool failed = false;
    try {
      drain_->Rest();  // A session that failed did not get to it.
      RunSession();
    } catch (const std::exception&) {
      failed = true;
    }
    const MutexLock lock(mutex_);
    if (failed) FailSubscribers();
    ForgetFinished();
    if (failed || subscribers_.empty()) flushes_done_ = flushes_asked_;
    changed_.SignalAll();
    running_ = !subscribers_.empty();
    if (!running_) return;
    if (failed) changed_.WaitFor(mutex_, kRetryNs);
  }
}

void Recorder::ForgetFinished() {
  std::erase_if(subscribers_, [](const Subscriber& each) { return each.consumer->finished(); });
}

void Recorder::FailSubscribers() {
  for (auto& [consumer, in_session] : subscribers_) {
    in_session = false;
    const bool starts_again = consumer->options().ring != nullptr && consumer->started();
    if (consumer->finished() || (starts_again && !consumer->stop_request())) continue;
    consumer->Close({clock().NowNs(), Consumer::Ending::kFailed});
    consumer->Finish();
  }
}

void Recorder::RunSession() {
  const size_t cap = options_.memory_bytes;
  arena_->WarmBuffers();
  Session session(clock(), *drain_, {ChunkBytes(cap), QueueBytes(cap), SourceBytes(cap)});
  int64_t wait_ns = 0;
  do {
    uint64_t flush = 0;
    {
      const MutexLock lock(mutex_);
      ForgetFinished();
      if (wait_ns > 0 && std::ranges::all_of(subscribers_, &Subscriber::in_session) &&
          flushes_done_ == flushes_asked_) {
        changed_.WaitFor(mutex_, wait_ns);
      }
      for (auto& [consumer, in_session] : subscribers_) {
        if (!std::exchange(in_session, true)) session.Add(consumer);
      }
      if (flushes_done_ != flushes_asked_) flush = flushes_asked_;
    }
    wait_ns = session.Advance(/*seal=*/flush != 0);
    if (flush == 0) continue;
    const MutexLock lock(mutex_);
    flushes_done_ = flush;
    changed_.SignalAll();
  } while (!session.empty());
  drain_->Rest();
}

}  // namespace profctl::agent
