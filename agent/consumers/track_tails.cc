#include "agent/consumers/track_tails.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <tuple>
#include <utility>

#include "trace/chunk/chunk_excerpt.h"

namespace profctl::agent {
namespace {

// About this much of a busy track is copied from each chunk: several hundred spans.
constexpr size_t kPieceBytes = 2 << 10;
constexpr size_t kMaxTailBytes = 64 << 10;

// Includes the overhead of holding a piece.
size_t Footprint(const TrackTails::Piece& piece) {
  return piece.chunk->bytes.size() + (2 * (sizeof piece + sizeof(trace::Chunk)));
}

bool HasExited(uint32_t tid) {
  return tid != 0 && syscall(SYS_tgkill, getpid(), tid, 0) != 0 && errno == ESRCH;
}

}  // namespace

void TrackTails::Add(const trace::ChunkEncoder& encoder, uint64_t source) {
  const auto track_of = [&encoder](uint32_t index) { return encoder.segments()[index].track_id; };
  order_.resize(encoder.segments().size());
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::sort(order_, {}, [&](uint32_t index) { return std::pair(track_of(index), index); });
  for (auto first = order_.begin(); first != order_.end();) {
    const auto last = std::ranges::upper_bound(first, order_.end(), track_of(*first), {}, track_of);
    AddPiece(encoder, {first, last}, source);
    first = last;
  }
  if (bytes_ > budget_bytes_) Shrink();
}

void TrackTails::AddPiece(const trace::ChunkEncoder& encoder, std::span<const uint32_t> segments,
                          uint64_t source) {
  size_t first = segments.size();
  size_t bytes = 0;
  uint64_t events = 0;
  // Go back until there is an event: a segment may only repeat open spans, or report off-CPU time.
  while (first > 0 && (bytes < kPieceBytes || events == 0)) {
    const trace::ChunkEncoder::Segment& start = encoder.segments()[segments[--first]];
    const trace::ChunkEncoder::Segment end = encoder.EndOf(segments[first]);
    bytes += end.size() - start.size();
    events += end.events - start.events;
  }
  if (events == 0) return;
  const trace::ChunkEncoder::Segment& segment = encoder.segments()[segments[first]];
  Tail& tail = tails_[segment.track_id];
  tail.tid = segment.tid;
  tail.pieces.push_back(
      {.chunk = std::make_shared<const trace::Chunk>(Excerpt(encoder, segments.subspan(first))),
       .source = source,
       .from_ns = segment.start_ns,
       .to_ns = encoder.EndOf(segments.back()).previous_ns,
       .after_gap = first > 0});
  tail.bytes += Footprint(tail.pieces.back());
  bytes_ += Footprint(tail.pieces.back());
  Trim(tail, std::min(kMaxTailBytes, budget_bytes_ / 2 / tails_.size()), 1);
}

void TrackTails::Trim(Tail& tail, size_t bytes, size_t least_pieces) {
  for (; tail.bytes > bytes && tail.pieces.size() > least_pieces; tail.pieces.pop_front()) {
    tail.bytes -= Footprint(tail.pieces.front());
    bytes_ -= Footprint(tail.pieces.front());
  }
}

// Frees a quarter of the budget at once, so that it runs seldom.
void TrackTails::Shrink() {
  const size_t goal_bytes = budget_bytes_ / 4 * 3;
  std::vector<Tail*> live;
  std::vector<Tail*> exited;
  for (auto& [id, tail] : tails_) (HasExited(tail.tid) ? exited : live).push_back(&tail);
  const auto trim = [&](const std::vector<Tail*>& tails, size_t bytes, size_t least_pieces) {
    for (Tail* tail : tails) {
      if (bytes_ > goal_bytes) Trim(*tail, bytes, least_pieces);
    }
  };
  std::ranges::sort(exited, {}, [](const Tail* tail) { return tail->pieces.back().to_ns; });
  trim(exited, 0, 0);
  std::ranges::sort(live, std::greater(), &Tail::bytes);
  trim(live, goal_bytes / std::max<size_t>(live.size(), 1), 1);
  std::ranges::sort(live, std::greater(), &Tail::bytes);
  trim(live, 0, 0);
  std::erase_if(tails_, [](const auto& entry) { return entry.second.pieces.empty(); });
}

std::vector<TrackTails::Piece> TrackTails::Before(uint64_t source, int64_t from_ns) const {
  std::vector<Piece> pieces;
  for (const auto& [id, tail] : tails_) {
    const size_t first = pieces.size();
    for (const Piece& piece : tail.pieces) {
      if (piece.source < source && piece.to_ns >= from_ns) pieces.push_back(piece);
    }
    if (first < pieces.size()) pieces[first].after_gap = true;
  }
  return pieces;
}

}  // namespace profctl::agent
