#include "trace/chunk/chunk_decoder.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "trace/model/limits.h"

namespace profctl::trace {
namespace {

using Columns = std::array<ByteReader, kColumnCount>;

// A span's arguments stop growing here, and then end with kCutDetailArg.
constexpr size_t kMaxDetailedBytes = 32 << 10;
constexpr std::string_view kCutDetailArg = "[detail cut]";

// Zeros after the last column, so that the start of a time's tail can be read before it is known
// whether there is one.
constexpr size_t kPaddingBytes = 2;

int64_t DurationOf(Args args) {
  return std::clamp<int64_t>(args.Find<int64_t>(kDurationArg).value_or(0), 0, kMaxTimeNs);
}

bool UnpackColumns(ByteReader& chunk, ZSTD_DCtx* zstd, char* out, Columns& columns,
                   uint64_t& weight) {
  size_t room = kMaxChunkBytes;
  for (ByteReader& column : columns) {
    const uint64_t size = chunk.Varint();
    const std::string_view stored = chunk.Sized();
    if (!chunk.ok() || size > room) return false;
    weight += &column == &columns[kOpColumn] ? kOpWeight * size : size;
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
  std::fill_n(out, kPaddingBytes, 0);
  return true;
}

}  // namespace

// Fills one batch: follows the spans that are open on the current track as ops go by.
class ChunkDecoder::Pass {
 public:
  Pass(ChunkDecoder& decoder, DecodedChunk& decoded)
      : decoder_(decoder),
        options_(decoder.options_),
        batch_(decoded.batch),
        detailed_args_(decoded.detailed_args_) {
    batch_.names.clear();
    batch_.tracks.clear();
    batch_.events.clear();
    detailed_args_.clear();
    decoded.weight = 0;
    stack_[0] = {.clipped_ns = std::numeric_limits<int64_t>::min(), .child_parent = kNoName};
    piece_.to_ns = piece_.from_ns;
    for (const Kind kind : {Kind::kSpan, Kind::kPhase, Kind::kCollective, Kind::kVerboseSpan}) {
      plain_kinds_[static_cast<uint8_t>(kind)] = (CategoryOf(kind) & options_.categories) != 0;
    }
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
      RunPlainOps(ops, heads, tails);
    }
    return EndSegment() && ops.ok() && heads.ok() && tails.ok() && details.ok();
  }

  // A name can be used any number of times, so this is not bounded by the size of a chunk.
  size_t copied_bytes() const { return copied_bytes_; }

  // Ends every span of `track` at `end_ns`.
  void CutTrack(uint64_t id, const OpenTrack& track, int64_t end_ns) {
    batch_.tracks.push_back({id, track.tid, track.name, track.scheduled});
    for (const OpenSpan& span : track.spans) {
      batch_.names.push_back({span.kind, span.name});
      Begin(batch_.names.size() - 1, span.worker_ns);
      stack_[depth_].args = Args(span.args);
      stack_[depth_].tally = span.tally;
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
    Tally tally;
    Args args;
    std::string* detailed_args;  // Behind `args`, once a detail has been added.
    uint32_t name;
    uint32_t child_parent;
    uint16_t child_depth;
    bool hidden;
    // It is of a plain kind, began uncut in this segment, and has not been off the CPU.
    bool plain;
  };

  // An instant that acts on an open span, once its arguments have come.
  struct Annotation {
    uint32_t name;
    int64_t ns;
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
    // Field by field: GCC builds an assigned aggregate on the stack first, which doubles the cost.
    frame.worker_ns = worker_ns;
    frame.start_ns = start_ns;
    frame.clipped_ns = hidden ? parent.clipped_ns : Clip(start_ns);
    frame.tally = {};
    frame.tally.scheduled = batch_.tracks.back().scheduled;
    frame.args = {};
    frame.detailed_args = nullptr;
    frame.name = static_cast<uint32_t>(name);
    frame.child_parent = hidden ? parent.child_parent : frame.name;
    frame.child_depth = parent.child_depth + (hidden ? 0 : 1);
    frame.hidden = hidden;
    frame.plain = plain_kinds_[static_cast<uint8_t>(kind)] && frame.clipped_ns == start_ns;
    args_target_ = &frame.args;
    annotation_.reset();
    if (reopened_ > 0) [[unlikely]] {
      Reopen(frame);
    }
    return true;
  }

  // Carries over what the span gathered in earlier segments.
  void Reopen(Frame& frame) {
    --reopened_;
    frame.plain = false;
    const auto track = decoder_.open_.find(batch_.tracks.back().id);
    if (track == decoder_.open_.end() || track->second.spans.size() < depth_) return;
    const OpenSpan& before = track->second.spans[depth_ - 1];
    if (before.worker_ns != frame.worker_ns) return;
    const bool scheduled = frame.tally.scheduled && before.tally.scheduled;
    frame.tally = before.tally;
    frame.tally.scheduled = scheduled;
    if (!before.detailed) return;
    AppendArgs(frame, before.args);
    args_target_ = nullptr;  // Those that are repeated are the first of these.
  }

  void AppendArgs(Frame& frame, std::string_view bytes) {
    if (frame.detailed_args == nullptr) {
      frame.detailed_args = &detailed_args_.emplace_back(frame.args.bytes());
    }
    copied_bytes_ += bytes.size();
    frame.args = Args(frame.detailed_args->append(bytes));
  }

  void AddDetail(std::string_view moment, int64_t ns, Args args) {
    const Args::Iterator first = args.begin();
    const uint64_t* outward =
        first == Args::end() ? nullptr : std::get_if<uint64_t>(&(*first).value);
    if (outward == nullptr || *outward >= depth_) return;
    Frame& frame = stack_[depth_ - *outward];
    if (frame.args.bytes().size() >= kMaxDetailedBytes) return;
    std::string added(moment.empty() ? first.rest() : "");
    if (!moment.empty()) {
      AppendArg(added, {moment, ns - DurationOf(args) - frame.clipped_ns});
    }
    if (frame.args.bytes().size() + added.size() >= kMaxDetailedBytes) {
      AppendArg(added, {kCutDetailArg, true});
    }
    AppendArgs(frame, added);
  }

  // A thread cannot begin or end a span while it is off the CPU, so the whole stretch lies inside
  // the spans that are open at its end.
  void AddOffCpu(std::string_view state, int64_t ns, Args args) {
    if (depth_ == 0) return;
    Frame& frame = stack_[depth_];
    frame.plain = false;
    const bool estimated = args.Find<bool>(kEstimatedArg).value_or(false);
    // Where the span is cut, nothing says which part of a sum fell inside.
    if (estimated && (Clip(ns) != ns || Clip(frame.start_ns) != frame.start_ns)) return;
    frame.tally.estimated |= estimated;
    int64_t& sum_ns = state == kPreemptedName ? frame.tally.preempted_ns : frame.tally.blocked_ns;
    sum_ns = std::clamp<int64_t>(
        sum_ns + Clip(ns) - Clip(std::max(ns - DurationOf(args), frame.start_ns)), 0, kMaxTimeNs);
  }

  void AddInstant(uint32_t name, int64_t ns, bool hidden) {
    args_target_ = nullptr;
    annotation_.reset();
    const Kind kind = batch_.names[name].kind;
    if (kind == Kind::kDetail || kind == Kind::kOffCpu) annotation_ = {name, ns};
    if (kind == Kind::kDetail || hidden || ns < options_.from_ns || ns > options_.to_ns) return;
    const Frame& parent = stack_[depth_];
    batch_.events.push_back({.start_ns = ns,
                             .end_ns = ns,
                             .name = name,
                             .track = static_cast<uint32_t>(batch_.tracks.size() - 1),
                             .depth = parent.child_depth,
                             .starts_with_parent = parent.clipped_ns == ns,
                             .parent = parent.child_parent});
    args_target_ = &batch_.events.back().args;
  }

  void End(int64_t worker_ns, bool cut) {
    args_target_ = nullptr;
    annotation_.reset();
    const Frame& frame = stack_[depth_];
    const Tally& tally = frame.tally;
    Frame& parent = stack_[--depth_];
    if ((tally.preempted_ns | tally.blocked_ns) != 0) [[unlikely]] {
      parent.plain = false;
      parent.tally.preempted_ns =
          std::min(parent.tally.preempted_ns + tally.preempted_ns, kMaxTimeNs);
      parent.tally.blocked_ns = std::min(parent.tally.blocked_ns + tally.blocked_ns, kMaxTimeNs);
    }
    if (frame.hidden) [[unlikely]] {
      parent.tally.child_ns += tally.child_ns;
      return;
    }
    const int64_t end_ns = Correct(worker_ns);
    const bool cut_start = frame.start_ns < options_.from_ns;
    const bool cut_end = end_ns > options_.to_ns;
    if ((cut_start && end_ns <= options_.from_ns) ||
        (cut_end && frame.start_ns >= options_.to_ns)) {
      return;
    }
    // Where pings make a clock's rate absurd, rounding can put a later time before an earlier one.
    const int64_t duration_ns = std::max<int64_t>(Clip(end_ns) - frame.clipped_ns, 0);
    // The root only collects; resetting it keeps a hostile chunk from overflowing the sum.
    parent.tally.child_ns = depth_ > 0 ? parent.tally.child_ns + duration_ns : 0;
    const bool has_split =
        (tally.scheduled || tally.estimated) && (options_.categories & kKernelCategory) != 0;
    const int64_t blocked_ns = has_split ? std::min(tally.blocked_ns, duration_ns) : 0;
    // What a step on a lane holds is on other tracks, so none of its time is its own.
    const bool only_frames =
        batch_.tracks.back().tid == 0 && batch_.names[frame.name].kind == Kind::kStep;
    batch_.events.push_back(
        {.start_ns = frame.clipped_ns,
         .end_ns = frame.clipped_ns + duration_ns,
         .self_ns = only_frames ? 0 : std::max<int64_t>(duration_ns - tally.child_ns, 0),
         .args = frame.args,
         .name = frame.name,
         .track = static_cast<uint32_t>(batch_.tracks.size() - 1),
         .depth = parent.child_depth,
         .cut_start = cut_start,
         .cut_end = cut_end || cut,
         .starts_with_parent = parent.clipped_ns == frame.clipped_ns,
         .has_split = has_split,
         .parent = parent.child_parent,
         .preempted_ns = has_split ? std::min(tally.preempted_ns, duration_ns - blocked_ns) : 0,
         .blocked_ns = blocked_ns});
  }

  // Does what Begin and End would in fewer instructions, for as long as the ops are of the sort
  // that nearly all are: well-formed, of plain spans, within 2 ms of the op before, and inside both
  // the window and one piece of the clock. It stops before any other.
  [[gnu::flatten, gnu::noinline, gnu::hot]] void RunPlainOps(ByteReader& ops, ByteReader& heads,
                                                             ByteReader& tails) {
    if (ops.empty() || ops.rest()[0] == kArgsOp || reopened_ > 0 || !piece_.Covers(now_ns_)) return;
    const auto* op = reinterpret_cast<const uint8_t*>(ops.rest().data());
    const auto* head = reinterpret_cast<const uint8_t*>(heads.rest().data());
    const auto* tail = reinterpret_cast<const uint8_t*>(tails.rest().data());
    const uint8_t* const first_op = op;
    const uint8_t* const first_head = head;
    const uint8_t* const first_tail = tail;
    // No op here takes more heads than bytes of its own. The last byte may be half of an op.
    const uint8_t* const ops_end = op + std::min(ops.rest().size() - 1, heads.rest().size());
    const uint8_t* const tails_end = tail + tails.rest().size();
    // Copies, which the stores below cannot be suspected of changing.
    ClockModel::Piece piece = piece_;
    piece.to_ns = std::min(piece.to_ns, kMaxTimeNs);
    const int64_t origin_ns = options_.origin_ns;
    const int64_t from_ns = options_.from_ns;
    const int64_t to_ns = options_.to_ns;
    const std::span<const Name> names = batch_.names;
    const auto track = static_cast<uint32_t>(batch_.tracks.size() - 1);
    const bool scheduled = batch_.tracks.back().scheduled;
    const bool has_split = scheduled && (options_.categories & kKernelCategory) != 0;
    int64_t now_ns = now_ns_;
    Frame* frame = &stack_[depth_];
    const Frame* begun = nullptr;

    // The next op's time. Whether it has one byte, two or three is a toss-up, so that takes no
    // branch.
    int64_t worker_ns = 0;
    int64_t ns = 0;
    const uint8_t* next_tail = nullptr;
    const auto read_time = [&] {
      const uint64_t has_second = *head >> 7;
      const uint64_t second = tail[0] & (0 - has_second);
      const uint64_t has_third = second >> 7;
      const uint64_t third = tail[1] & (0 - has_third);
      next_tail = tail + has_second + has_third;
      worker_ns =
          now_ns + static_cast<int64_t>((*head & 0x7fU) | ((second & 0x7f) << 7) | (third << 14));
      if (third >= 0x80 || next_tail > tails_end || worker_ns >= piece.to_ns) [[unlikely]] {
        return false;
      }
      ns = worker_ns - piece.OffsetAt(worker_ns) - origin_ns;
      return __builtin_expect(ns > from_ns && ns < to_ns, true) != 0;
    };
    const auto take_op = [&](size_t bytes) {
      op += bytes;
      now_ns = worker_ns;
      tail = next_tail;
      ++head;
    };
    // Of a span in `*frame` that ends now.
    const auto add_event = [&](uint32_t name, int64_t start_ns, int64_t child_ns) -> Event& {
      const int64_t duration_ns = ns - start_ns;
      frame->tally.child_ns = frame == stack_.data() ? 0 : frame->tally.child_ns + duration_ns;
      Event& event = batch_.events.emplace_back();
      event.start_ns = start_ns;
      event.end_ns = ns;
      event.self_ns = std::max<int64_t>(duration_ns - child_ns, 0);
      event.name = name;
      event.track = track;
      event.depth = frame->child_depth;
      event.starts_with_parent = frame->clipped_ns == start_ns;
      event.has_split = has_split;
      event.parent = frame->child_parent;
      begun = nullptr;
      take_op(1);
      return event;
    };

    while (op < ops_end && read_time()) {
      if (*op == kEndOp) {
        if (!frame->plain || ns < frame->start_ns) [[unlikely]] {
          break;
        }
        const Frame& ended = *frame--;
        add_event(ended.name, ended.start_ns, ended.tally.child_ns).args = ended.args;
        continue;
      }
      const bool is_long = *op >= 0x80;
      if (is_long && op[1] >= 0x80) break;
      // This wraps around for the ops that begin nothing.
      const uint32_t name = (is_long ? (*op & 0x7fU) | (op[1] << 7U) : *op) - kFirstEventOp;
      if (name >= names.size() || !plain_kinds_[static_cast<uint8_t>(names[name].kind)] ||
          frame == &stack_.back()) [[unlikely]] {
        break;
      }
      const int64_t start_ns = ns;
      take_op(is_long ? 2 : 1);
      // Most spans have nothing inside them, and need no frame.
      if (op < ops_end && *op == kEndOp && read_time() && ns >= start_ns) [[likely]] {
        add_event(name, start_ns, 0);
        continue;
      }
      const uint16_t depth = frame->child_depth;
      begun = ++frame;
      frame->worker_ns = now_ns;
      frame->start_ns = frame->clipped_ns = start_ns;
      frame->tally = {};
      frame->tally.scheduled = scheduled;
      frame->args = {};
      frame->detailed_args = nullptr;
      frame->name = frame->child_parent = name;
      frame->child_depth = depth + 1;
      frame->hidden = false;
      frame->plain = true;
    }

    if (op == first_op) return;
    ops.Bytes(op - first_op);
    heads.Bytes(head - first_head);
    tails.Bytes(tail - first_tail);
    now_ns_ = now_ns;
    depth_ = frame - stack_.data();
    args_target_ = begun != nullptr ? &frame->args : nullptr;
    annotation_.reset();
  }

  bool RunDetailOp(uint64_t op, ByteReader& details) {
    switch (op) {
      case kArgsOp: {
        const Args args(details.Sized());
        if (args_target_ != nullptr) *args_target_ = args;
        if (const std::optional<Annotation> annotation = std::exchange(annotation_, {})) {
          const Name& name = batch_.names[annotation->name];
          (this->*(name.kind == Kind::kDetail ? &Pass::AddDetail : &Pass::AddOffCpu))(
              name.text, annotation->ns, args);
        }
        args_target_ = nullptr;
        return details.ok() && copied_bytes_ <= kMaxCopiedBytes;
      }
      case kNameOp: {
        const uint64_t kind = details.Varint();
        batch_.names.push_back({static_cast<Kind>(kind), details.Sized()});
        return details.ok() && kind < kKindCount;
      }
      case kSegmentOp: {
        if (!EndSegment()) return false;
        batch_.tracks.push_back({details.Varint(), static_cast<uint32_t>(details.Varint()),
                                 details.Sized(), details.Varint() != 0});
        reopened_ = details.Varint();
        return !__builtin_add_overflow(now_ns_, UnZigZag(details.Varint()), &now_ns_) &&
               IsValidTime(now_ns_) && details.ok();
      }
      default:
        return false;
    }
  }

  // Remembers the spans still open, in case no later segment ends them. Returns false if they are
  // too large.
  bool EndSegment() {
    args_target_ = nullptr;
    annotation_.reset();
    if (batch_.tracks.empty()) return true;
    const Track& track = batch_.tracks.back();
    if (depth_ == 0) {
      const auto closed = decoder_.open_.extract(track.id);
      if (!closed.empty()) decoder_.open_bytes_ -= closed.mapped().bytes;
      return copied_bytes_ <= kMaxCopiedBytes;
    }
    OpenTrack& open = decoder_.open_[track.id];
    decoder_.open_bytes_ -= open.bytes;
    open.tid = track.tid;
    open.name = track.name;
    open.scheduled = track.scheduled;
    open.last_ns = now_ns_;
    open.spans.resize(depth_);
    open.bytes = sizeof open + open.name.capacity() + (open.spans.capacity() * sizeof(OpenSpan));
    for (; depth_ > 0; --depth_) {
      const Frame& frame = stack_[depth_];
      OpenSpan& span = open.spans[depth_ - 1];
      span.kind = batch_.names[frame.name].kind;
      span.name = batch_.names[frame.name].text;
      span.args = frame.args.bytes();
      span.worker_ns = frame.worker_ns;
      span.tally = frame.tally;
      span.detailed = frame.detailed_args != nullptr;
      open.bytes += span.name.capacity() + span.args.capacity();
      copied_bytes_ += span.name.size() + span.args.size();
      if (decoder_.open_bytes_ + open.bytes > kMaxOpenSpanBytes) return false;
    }
    decoder_.open_bytes_ += open.bytes;
    return copied_bytes_ <= kMaxCopiedBytes;
  }

  ChunkDecoder& decoder_;
  const DecodeOptions& options_;
  EventBatch& batch_;
  std::deque<std::string>& detailed_args_;
  std::optional<Annotation> annotation_;
  ClockModel::Piece piece_;
  // The kinds of span that were asked for, other than steps.
  std::array<bool, kKindCount> plain_kinds_ = {};
  int64_t now_ns_ = 0;
  uint64_t reopened_ = 0;
  size_t copied_bytes_ = 0;
  Args* args_target_ = nullptr;
  size_t depth_ = 0;
  std::array<Frame, kMaxDepth + 1> stack_;  // Entry 0 stands for the track itself.
};

DecodedChunk::DecodedChunk()
    : bytes_(std::make_unique_for_overwrite<char[]>(kMaxChunkBytes + kPaddingBytes)),
      zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

ChunkDecoder::ChunkDecoder(DecodeOptions options) : options_(std::move(options)) {}

absl::Status ChunkDecoder::Decode(std::string_view chunk, DecodedChunk& decoded) {
  Pass pass(*this, decoded);
  ByteReader reader(chunk);
  const std::optional<ChunkHeader> header = ReadChunkHeader(reader);
  // Spans left open before a gap may have ended in it. Those that did not are repeated later.
  if (!header || header->sequence != last_header_.sequence + 1) ForgetOpenSpans();
  Columns columns;
  const bool is_whole =
      header &&
      UnpackColumns(reader, decoded.zstd_.get(), decoded.bytes_.get(), columns, decoded.weight) &&
      pass.Run(columns);
  decoded.weight += pass.copied_bytes();
  if (!header || !is_whole) {
    decoded.batch.events.clear();
    decoded.batch.names.clear();
    ForgetOpenSpans();
    return absl::DataLossError("a chunk is malformed");
  }
  last_header_ = *header;
  return absl::OkStatus();
}

void ChunkDecoder::ForgetOpenSpans() {
  open_.clear();
  open_bytes_ = 0;
}

bool ChunkDecoder::Finish(DecodedChunk& decoded) {
  if (open_.empty()) return false;
  auto track = open_.extract(open_.begin());
  finished_ = std::move(track.mapped());
  open_bytes_ -= finished_.bytes;
  Pass(*this, decoded).CutTrack(track.key(), finished_, last_header_.time_ns);
  return true;
}

}  // namespace profctl::trace
