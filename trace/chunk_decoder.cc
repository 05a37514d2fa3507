#include "trace/chunk_decoder.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace profctl::trace {
namespace {

using Columns = std::array<ByteReader, kColumnCount>;

bool UnpackColumns(ByteReader& chunk, ZSTD_DCtx* zstd, char* out, Columns& columns) {
  size_t room = kMaxChunkBytes;
  for (ByteReader& column : columns) {
    const uint64_t size = chunk.Varint();
    const std::string_view stored = chunk.Sized();
    if (!chunk.ok() || size > room) return false;
    if (stored.size() == size) {
      std::ranges::copy(stored, out);
    } else if (zstd == nullptr ||
               ZSTD_decompressDCtx(zstd, out, size, stored.data(), stored.size()) != size) {
      return false;
    }
    column = ByteReader({out, size});
    out += size;
    room -= size;
  }
  return true;
}

}  // namespace

// Fills one batch: follows the spans that are open on the current track as ops go by.
class ChunkDecoder::Pass {
 public:
  Pass(ChunkDecoder& decoder, EventBatch& batch)
      : decoder_(decoder), options_(decoder.options_), batch_(batch) {
    batch.names.clear();
    batch.tracks.clear();
    batch.events.clear();
    stack_[0] = {.clipped_ns = std::numeric_limits<int64_t>::min()};
    piece_.to_ns = piece_.from_ns;
  }

  // Returns false if the columns are malformed.
  bool Run(Columns columns) {
    auto& [ops, heads, tails, details] = columns;
    while (!ops.empty()) {
      const uint64_t op = ops.Varint();
      if (op > kCutOp && op < kFirstEventOp) [[unlikely]] {
        if (!RunDetailOp(op, details)) return false;
        continue;
      }
      const uint8_t head = heads.Byte();
      const uint64_t delta = head < 0x80 ? head : (head & 0x7fU) | (tails.Varint() << 7);
      if (delta >= static_cast<uint64_t>(kMaxTimeNs - now_ns_)) return false;
      now_ns_ += static_cast<int64_t>(delta);
      if (op <= kCutOp) {
        if (depth_ == 0) return false;
        End(now_ns_, op == kCutOp);
      } else if (!Begin(op - kFirstEventOp, now_ns_)) {
        return false;
      }
    }
    EndSegment();
    return ops.ok() && heads.ok() && tails.ok() && details.ok();
  }

  // Ends every span of `track` at `end_ns`.
  void CutTrack(uint64_t id, const OpenTrack& track, int64_t end_ns) {
    batch_.tracks.push_back({id, track.tid, track.name});
    for (const OpenSpan& span : track.spans) {
      batch_.names.push_back({span.kind, span.name});
      Begin(batch_.names.size() - 1, span.worker_ns);
      stack_[depth_].args = Args(span.args);
      stack_[depth_].child_ns = span.child_ns;
    }
    while (depth_ > 0) End(std::max(end_ns, track.last_ns), /*cut=*/true);
  }

 private:
  // An open span. One whose category was not asked for is hidden: it takes on its parent's place,
  // so that the spans inside it become that parent's children.
  struct Frame {
    int64_t worker_ns;
    int64_t start_ns;
    int64_t clipped_ns;
    int64_t child_ns;
    Args args;
    uint32_t name;
    uint16_t child_depth;
    bool hidden;
  };

  int64_t Correct(int64_t worker_ns) {
    if (!piece_.Covers(worker_ns)) [[unlikely]] {
      piece_ = options_.clock.PieceAt(worker_ns);
    }
    return worker_ns - piece_.OffsetAt(worker_ns) - options_.origin_ns;
  }

  int64_t Clip(int64_t ns) const {
    return std::min(std::max(ns, options_.from_ns), options_.to_ns);
  }

  bool Begin(uint64_t name, int64_t worker_ns) {
    if (name >= batch_.names.size() || batch_.tracks.empty()) return false;
    const Kind kind = batch_.names[name].kind;
    const bool hidden = (CategoryOf(kind) & options_.categories) == 0;
    const int64_t start_ns = Correct(worker_ns);
    if (IsInstant(kind)) [[unlikely]] {
      AddInstant(name, start_ns, hidden);
      return true;
    }
    if (depth_ == kMaxDepth) return false;
    const Frame& parent = stack_[depth_];
    Frame& frame = stack_[++depth_];
    frame = {.worker_ns = worker_ns,
             .start_ns = start_ns,
             .clipped_ns = hidden ? parent.clipped_ns : Clip(start_ns),
             .name = static_cast<uint32_t>(name),
             .child_depth = static_cast<uint16_t>(parent.child_depth + (hidden ? 0 : 1)),
             .hidden = hidden};
    args_target_ = &frame.args;
    if (reopened_ > 0) [[unlikely]] {
      Reopen(frame);
    }
    return true;
  }

  // Carries over the time that the span's children took in earlier segments.
  void Reopen(Frame& frame) {
    --reopened_;
    const auto track = decoder_.open_.find(batch_.tracks.back().id);
    if (track == decoder_.open_.end() || track->second.spans.size() < depth_) return;
    const OpenSpan& before = track->second.spans[depth_ - 1];
    if (before.worker_ns == frame.worker_ns) frame.child_ns = before.child_ns;
  }

  void AddInstant(uint32_t name, int64_t ns, bool hidden) {
    args_target_ = nullptr;
    if (hidden || ns < options_.from_ns || ns > options_.to_ns) return;
    const Frame& parent = stack_[depth_];
    batch_.events.push_back({.start_ns = ns,
                             .end_ns = ns,
                             .name = name,
                             .track = static_cast<uint32_t>(batch_.tracks.size() - 1),
                             .depth = parent.child_depth,
                             .starts_with_parent = parent.clipped_ns == ns});
    args_target_ = &batch_.events.back().args;
  }

  void End(int64_t worker_ns, bool cut) {
    args_target_ = nullptr;
    const Frame& frame = stack_[depth_];
    Frame& parent = stack_[--depth_];
    if (frame.hidden) [[unlikely]] {
      parent.child_ns += frame.child_ns;
      return;
    }
    const int64_t end_ns = Correct(worker_ns);
    const bool cut_start = frame.start_ns < options_.from_ns;
    const bool cut_end = end_ns > options_.to_ns;
    if ((cut_start && end_ns <= options_.from_ns) ||
        (cut_end && frame.start_ns >= options_.to_ns)) {
      return;
    }
    const int64_t duration_ns = Clip(end_ns) - frame.clipped_ns;
    // The root only collects; resetting it keeps a hostile chunk from overflowing the sum.
    parent.child_ns = depth_ > 0 ? parent.child_ns + duration_ns : 0;
    batch_.events.push_back({.start_ns = frame.clipped_ns,
                             .end_ns = frame.clipped_ns + duration_ns,
                             .self_ns = std::max<int64_t>(duration_ns - frame.child_ns, 0),
                             .args = frame.args,
                             .name = frame.name,
                             .track = static_cast<uint32_t>(batch_.tracks.size() - 1),
                             .depth = parent.child_depth,
                             .cut_start = cut_start,
                             .cut_end = cut_end || cut,
                             .starts_with_parent = parent.clipped_ns == frame.clipped_ns});
  }

  bool RunDetailOp(uint64_t op, ByteReader& details) {
    switch (op) {
      case kArgsOp: {
        const Args args(details.Sized());
        if (args_target_ != nullptr) *args_target_ = args;
        return details.ok();
      }
      case kNameOp: {
        const uint64_t kind = details.Varint();
        batch_.names.push_back({static_cast<Kind>(kind), details.Sized()});
        return details.ok() && kind < kKindCount;
      }
      case kSegmentOp: {
        EndSegment();
        batch_.tracks.push_back(
            {details.Varint(), static_cast<uint32_t>(details.Varint()), details.Sized()});
        reopened_ = details.Varint();
        return !__builtin_add_overflow(now_ns_, UnZigZag(details.Varint()), &now_ns_) &&
               IsValidTime(now_ns_) && details.ok();
      }
      default:
        return false;
    }
  }

  // Remembers the spans still open, in case no later segment ends them.
  void EndSegment() {
    args_target_ = nullptr;
    if (batch_.tracks.empty()) return;
    const Track& track = batch_.tracks.back();
    if (depth_ == 0) {
      decoder_.open_.erase(track.id);
      return;
    }
    OpenTrack& open = decoder_.open_[track.id];
    open.tid = track.tid;
    open.name = track.name;
    open.last_ns = now_ns_;
    open.spans.resize(depth_);
    for (; depth_ > 0; --depth_) {
      const Frame& frame = stack_[depth_];
      OpenSpan& span = open.spans[depth_ - 1];
      span.kind = batch_.names[frame.name].kind;
      span.name = batch_.names[frame.name].text;
      span.args = frame.args.bytes();
      span.worker_ns = frame.worker_ns;
      span.child_ns = frame.child_ns;
    }
  }

  ChunkDecoder& decoder_;
  const DecodeOptions& options_;
  EventBatch& batch_;
  ClockModel::Piece piece_;
  int64_t now_ns_ = 0;
  uint64_t reopened_ = 0;
  Args* args_target_ = nullptr;
  size_t depth_ = 0;
  std::array<Frame, kMaxDepth + 1> stack_;  // Entry 0 stands for the track itself.
};

DecodedChunk::DecodedChunk()
    : bytes_(std::make_unique_for_overwrite<char[]>(kMaxChunkBytes)),
      zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

ChunkDecoder::ChunkDecoder(DecodeOptions options) : options_(std::move(options)) {}

absl::Status ChunkDecoder::Decode(std::string_view chunk, DecodedChunk& decoded) {
  Pass pass(*this, decoded.batch);
  ByteReader reader(chunk);
  const std::optional<ChunkHeader> header = ReadChunkHeader(reader);
  // Spans left open before a gap may have ended in it. Those that did not are repeated later.
  if (!header || header->sequence != last_header_.sequence + 1) open_.clear();
  Columns columns;
  if (!header || !UnpackColumns(reader, decoded.zstd_.get(), decoded.bytes_.get(), columns) ||
      !pass.Run(columns)) {
    decoded.batch.events.clear();
    decoded.batch.names.clear();
    open_.clear();
    return absl::DataLossError("a chunk is malformed");
  }
  last_header_ = *header;
  return absl::OkStatus();
}

bool ChunkDecoder::Finish(DecodedChunk& decoded) {
  if (open_.empty()) return false;
  auto track = open_.extract(open_.begin());
  finished_ = std::move(track.mapped());
  Pass(*this, decoded.batch).CutTrack(track.key(), finished_, last_header_.time_ns);
  return true;
}

}  // namespace profctl::trace
