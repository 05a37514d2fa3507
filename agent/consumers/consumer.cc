#include "agent/consumers/consumer.h"

#include <algorithm>
#include <utility>

namespace profctl::agent {
namespace {

// Includes the overhead of holding a chunk, so that a day of empty chunks stays within the budget
// too.
size_t QueuedBytes(const trace::Chunk& chunk) { return chunk.bytes.size() + (2 * sizeof chunk); }

}  // namespace

absl::Status RecorderFailure() {
  return absl::InternalError(
      "the process ran out of memory while it recorded; try again when it has more, or raise its "
      "ulimit -v");
}

std::optional<int64_t> Consumer::WaitForStart(int64_t timeout_ns) {
  const MutexLock lock(mutex_);
  if (!start_ns_) changed_.WaitFor(mutex_, timeout_ns);
  return start_ns_;
}

std::shared_ptr<const trace::Chunk> Consumer::Next() {
  const MutexLock lock(mutex_);
  while (queue_.empty() && !finished_) changed_.Wait(mutex_);
  return Pop();
}

std::shared_ptr<const trace::Chunk> Consumer::TryNext() {
  const MutexLock lock(mutex_);
  return Pop();
}

std::shared_ptr<const trace::Chunk> Consumer::Pop() {
  if (queue_.empty()) return nullptr;
  std::shared_ptr<const trace::Chunk> chunk = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= QueuedBytes(*chunk);
  return chunk;
}

void Consumer::Stop(Ending ending) {
  const MutexLock lock(mutex_);
  if (!stop_request_) stop_request_ = ending;
}

void Consumer::Shorten(int64_t end_ns) {
  const MutexLock lock(mutex_);
  latest_end_ns_ = std::min(latest_end_ns_, end_ns);
}

void Consumer::Abandon() {
  Stop();
  const MutexLock lock(mutex_);
  abandoned_ = true;
  for (; !queue_.empty(); queue_.pop_front()) dropped_.slow_reader += queue_.front()->header.events;
}

std::optional<Consumer::End> Consumer::end() const {
  const MutexLock lock(mutex_);
  return end_;
}

trace::Dropped Consumer::dropped() const {
  const MutexLock lock(mutex_);
  return dropped_;
}

std::optional<Consumer::Ending> Consumer::stop_request() const {
  const MutexLock lock(mutex_);
  return stop_request_;
}

int64_t Consumer::latest_end_ns() const {
  const MutexLock lock(mutex_);
  return latest_end_ns_;
}

std::vector<SourceReport> Consumer::sources() const {
  const MutexLock lock(mutex_);
  return sources_;
}

void Consumer::SetPaused(bool paused) {
  const MutexLock lock(mutex_);
  paused_ = paused;
}

bool Consumer::finished() const {
  const MutexLock lock(mutex_);
  return finished_;
}

bool Consumer::started() const {
  const MutexLock lock(mutex_);
  return start_ns_.has_value();
}

bool Consumer::paused() const {
  const MutexLock lock(mutex_);
  return paused_;
}

void Consumer::Open(int64_t start_ns, std::vector<SourceReport> sources) {
  const MutexLock lock(mutex_);
  sources_ = std::move(sources);
  start_ns_ = start_ns;
  changed_.SignalAll();
}

void Consumer::Close(const End& end) {
  const MutexLock lock(mutex_);
  end_ = end;
  if (!start_ns_) start_ns_ = end.time_ns;
}

void Consumer::Offer(std::shared_ptr<const trace::Chunk> chunk, size_t budget_bytes) {
  const MutexLock lock(mutex_);
  if (abandoned_ || queued_bytes_ >= budget_bytes) {
    dropped_.slow_reader += chunk->header.events;
    return;
  }
  queued_bytes_ += QueuedBytes(*queue_.emplace_back(std::move(chunk)));
  changed_.SignalAll();
}

void Consumer::SetRecorderDrops(trace::Dropped dropped) {
  const MutexLock lock(mutex_);
  dropped.slow_reader = dropped_.slow_reader;
  dropped_ = dropped;
}

void Consumer::SetSources(std::vector<SourceReport> sources) {
  const MutexLock lock(mutex_);
  sources_ = std::move(sources);
}

void Consumer::Finish() {
  const MutexLock lock(mutex_);
  finished_ = true;
  changed_.SignalAll();
}

}  // namespace profctl::agent
