#include "agent/consumers/recorder.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/consumers/session.h"
#include "agent/drain/drain.h"
#include "agent/os/background_thread.h"
#include "agent/record/this_thread.h"
#include "agent/record/ticks.h"
#include "base/status_macros.h"

namespace profctl::agent {
namespace {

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
  if (!made->arena_.ok()) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot reserve ", options.memory_bytes >> 20,
                                                     " MB for events; lower PROFCTL_BUFFER_MB"));
  }
  ticks_are_tsc.store(options.allow_tsc && TscIsReliable(), std::memory_order_relaxed);
  RETURN_IF_ERROR(InstallArena(made->arena_));
  return recorder = made.release();
}

Recorder::Recorder(const RecorderOptions& options)
    : options_(options), arena_(BufferBytes(options.memory_bytes)) {}

size_t Recorder::ring_bytes() const { return QueueBytes(options_.memory_bytes) / 4 * 3; }

absl::StatusOr<std::shared_ptr<Consumer>> Recorder::Subscribe(const ConsumerOptions& options) {
  const MutexLock lock(mutex_);
  if (failed_) return absl::InternalError("the recorder ran out of memory and has shut down");
  if (!running_) {
    RETURN_IF_ERROR(StartBackgroundThread("profctl-drain", [this] { Run(); }).status());
    running_ = true;
  }
  changed_.SignalAll();
  return arrivals_.emplace_back(std::make_shared<Consumer>(options));
}

void Recorder::Flush() {
  const MutexLock lock(mutex_);
  const uint64_t flush = ++flushes_asked_;
  changed_.SignalAll();
  while (running_ && !failed_ && flushes_done_ < flush) changed_.Wait(mutex_);
}

void Recorder::Run() {
  try {
    RunSessions();
  } catch (const std::exception&) {
    // The drain's state cannot be trusted after a failed allocation. The job goes on without it.
    const MutexLock lock(mutex_);
    failed_ = true;
    changed_.SignalAll();
    for (const auto& consumer : arrivals_) Session::Fail(*consumer, clock().NowNs());
  }
}

void Recorder::RunSessions() {
  const size_t cap = options_.memory_bytes;
  Drain drain(arena_, KeptBytes(cap));
  for (;;) {
    {
      const MutexLock lock(mutex_);
      for (; arrivals_.empty(); changed_.Wait(mutex_)) {
        if (std::exchange(flushes_done_, flushes_asked_) != flushes_asked_) changed_.SignalAll();
      }
    }
    arena_.WarmBuffers();
    Session session(clock(), drain, {ChunkBytes(cap), QueueBytes(cap), SourceBytes(cap)});
    int64_t wait_ns = 0;
    do {
      uint64_t flush = 0;
      {
        const MutexLock lock(mutex_);
        if (wait_ns > 0 && arrivals_.empty() && flushes_done_ == flushes_asked_) {
          changed_.WaitFor(mutex_, wait_ns);
        }
        for (; !arrivals_.empty(); arrivals_.pop_back()) session.Add(arrivals_.back());
        if (flushes_done_ != flushes_asked_) flush = flushes_asked_;
      }
      wait_ns = session.Advance(/*seal=*/flush != 0);
      if (flush == 0) continue;
      const MutexLock lock(mutex_);
      flushes_done_ = flush;
      changed_.SignalAll();
    } while (!session.empty());
    drain.Rest();
  }
}

}  // namespace profctl::agent
