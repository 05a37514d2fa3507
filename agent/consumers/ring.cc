#include "agent/consumers/ring.h"

#include <algorithm>
#include <utility>

#include "agent/record/clock.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// Includes the overhead of holding a chunk.
size_t RingBytes(const trace::Chunk& chunk) { return chunk.bytes.size() + (3 * sizeof chunk); }

}  // namespace

bool History::Next(std::string& bytes) {
  if (pieces.empty()) return false;
  const Piece& piece = pieces.front();
  trace::ChunkHeader header = piece.chunk->header;
  header.sequence = sequence += piece.after_gap ? 2 : 1;
  if (piece.time_ns) header.time_ns = *piece.time_ns;
  bytes = trace::WithChunkHeader(piece.chunk->bytes, header);
  pieces.pop_front();
  return true;
}

Ring::Ring(size_t budget_bytes)
    : chunk_budget_bytes_(budget_bytes / 8 * 7), tails_(budget_bytes / 8) {}

void Ring::Open(int64_t start_ns, const trace::Dropped& dropped) {
  const MutexLock lock(mutex_);
  start_ns_ = whole_from_ns_ = latest_ns_ = start_ns;
  entries_.clear();
  bytes_ = 0;
  tails_.Clear();
  dropped_ = dropped;
}

void Ring::KeepTails(const trace::ChunkEncoder& encoder) {
  const MutexLock lock(mutex_);
  next_is_empty_ = encoder.segments().empty();
  tails_.Add(encoder, added_);
}

void Ring::Add(std::shared_ptr<const trace::Chunk> chunk, const trace::Dropped& dropped,
               absl::FunctionRef<bool()> crowded) {
  const MutexLock lock(mutex_);
  latest_ns_ = chunk->header.time_ns;
  // Skip empty chunks, so that a hung job keeps its history for as long as it hangs.
  if (next_is_empty_ && dropped == dropped_) return;
  bytes_ += RingBytes(*chunk);
  entries_.push_back({std::move(chunk), std::exchange(dropped_, dropped)});
  ++added_;
  while (entries_.size() > 1 &&
         (bytes_ > chunk_budget_bytes_ || (bytes_ > chunk_budget_bytes_ / 7 && crowded()))) {
    whole_from_ns_ = entries_.front().chunk->header.time_ns + kEdgeNs;
    bytes_ -= RingBytes(*entries_.front().chunk);
    entries_.pop_front();
  }
}

std::optional<uint64_t> Ring::Request() const {
  const MutexLock lock(mutex_);
  return asked_ > marked_.request ? std::optional(asked_) : std::nullopt;
}

void Ring::Mark(uint64_t request, int64_t end_ns, const trace::Dropped& dropped,
                std::vector<std::shared_ptr<const trace::Chunk>> closing) {
  const MutexLock lock(mutex_);
  marked_ = {request, added_, end_ns, dropped, std::move(closing)};
  changed_.SignalAll();
}

History Ring::Read(int64_t last_ns, int64_t timeout_ns) {
  const MutexLock lock(mutex_);
  const uint64_t request = ++asked_;
  const int64_t until_ns = MonotonicNs() + timeout_ns;
  for (int64_t ns = timeout_ns; ns > 0 && marked_.request < request;
       ns = until_ns - MonotonicNs()) {
    changed_.WaitFor(mutex_, ns);
  }
  if (marked_.request >= request) return Window(marked_, last_ns);
  History history = Window({.chunks = added_, .end_ns = latest_ns_, .dropped = dropped_}, last_ns);
  history.stale = true;
  return history;
}

History Ring::Window(const Marked& marked, int64_t last_ns) const {
  const int64_t from_ns = std::max(start_ns_, marked.end_ns - last_ns);
  const int64_t whole_from_ns = std::min(std::max(whole_from_ns_, from_ns), marked.end_ns);
  History history{.start_ns = whole_from_ns,
                  .whole_from_ns = whole_from_ns,
                  .end_ns = marked.end_ns,
                  .closing = marked.closing.size()};
  const uint64_t first = added_ - entries_.size();
  if (whole_from_ns > from_ns) {
    for (TrackTails::Piece& piece : tails_.Before(std::min(first, marked.chunks), from_ns)) {
      history.start_ns = std::clamp(piece.from_ns, from_ns, history.start_ns);
      history.pieces.push_back({std::move(piece.chunk), piece.after_gap, piece.to_ns});
    }
  }
  std::optional<trace::Dropped> before;
  for (uint64_t number = first; number < marked.chunks; ++number) {
    const Entry& entry = entries_[number - first];
    if (entry.chunk->header.time_ns + kEdgeNs < from_ns) continue;
    history.pieces.push_back({entry.chunk, !before});
    if (!before) before = entry.dropped_before;
  }
  for (const std::shared_ptr<const trace::Chunk>& chunk : marked.closing) {
    history.pieces.push_back({chunk, !before});
    if (!before) before = marked.dropped;
  }
  if (before) {
    history.dropped = marked.dropped - *before;
    history.dropped.gpu = 0;  // The ring holds no GPU events.
  }
  return history;
}

bool Ring::TryVisit(absl::FunctionRef<void(const trace::Chunk&)> visit) const {
  if (!mutex_.TryLock()) return false;
  for (const Entry& entry : entries_) visit(*entry.chunk);
  mutex_.Unlock();
  return true;
}

}  // namespace profctl::agent
