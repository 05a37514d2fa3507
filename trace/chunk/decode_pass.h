// The state of a ChunkDecoder during one chunk. It follows the spans that are open on the current
// track as the ops go by, and fills one batch. Only the decoder's own files include this.

#ifndef PROFCTL_TRACE_CHUNK_DECODE_PASS_H_
#define PROFCTL_TRACE_CHUNK_DECODE_PASS_H_

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "trace/chunk/chunk_decoder.h"
#include "trace/chunk/chunk_parser.h"
#include "trace/model/limits.h"

namespace profctl::trace {

class ChunkDecoder::Pass {
 public:
  Pass(ChunkDecoder& decoder, DecodedChunk& decoded)
      : decoder_(decoder), options_(decoder.options_), decoded_(decoded), batch_(decoded.batch) {
    batch_.names.clear();
    batch_.tracks.clear();
    batch_.events.clear();
    decoded.detailed_args_.clear();
    decoded.weight = 0;
    decoded.unknown_events = 0;
    stack_[0] = {.clipped_ns = std::numeric_limits<int64_t>::min(), .child_parent = kNoName};
    piece_.to_ns = piece_.from_ns;
    for (const Kind kind : {Kind::kSpan, Kind::kPhase, Kind::kCollective, Kind::kVerboseSpan}) {
      plain_kinds_[static_cast<uint8_t>(kind)] = (CategoryOf(kind) & options_.categories) != 0;
    }
  }

  // Decodes what follows a chunk's header. Returns false if that is malformed.
  bool Run(ByteReader& chunk) {
    return decoded_.unpacker_.Unpack(chunk, parser_, decoded_.weight) && parser_.Run(*this) &&
           EndSegment();
  }

  // The bytes of names and arguments that were copied for open spans. A name can be used any number
  // of times, so the size of a chunk does not bound this.
  size_t copied_bytes() const { return copied_bytes_; }

  // Ends every span of `track` at `end_ns`.
  void CutTrack(uint64_t id, const OpenTrack& track, int64_t end_ns) {
    batch_.tracks.push_back({id, track.tid, track.name, track.scheduled});
    for (const OpenSpan& span : track.spans) {
      batch_.names.push_back({span.kind, span.name});
      name_types_.push_back(span.unknown ? NameType::kUnknownSpan : NameType::kKnown);
      Begin(batch_.names.size() - 1, span.worker_ns);
      stack_[depth_].args = Args(span.args);
      stack_[depth_].sums = span.sums;
    }
    while (depth_ > 0) End(std::max(end_ns, track.last_ns), /*cut=*/true);
  }

 private:
  friend ChunkParser;

  // A span's arguments stop growing at this size, and then end with kCutDetailArg.
  static constexpr size_t kMaxDetailedBytes = 32 << 10;
  static constexpr std::string_view kCutDetailArg = "[detail cut]";

  enum class NameType : uint8_t { kKnown, kUnknownSpan, kUnknownInstant };

  // An open span. It is hidden if its category was not asked for or its kind is unknown. A hidden
  // span takes its parent's place, so that the spans inside it become that parent's children.
  struct Frame {
    int64_t worker_ns;
    int64_t start_ns;
    int64_t clipped_ns;
    SpanSums sums;
    Args args;
    std::string* detailed_args;  // Owns the bytes of `args`, once a detail has been added.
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

  bool OnName(uint64_t kind, std::string_view text) {
    if (kind < kKindCount) {
      batch_.names.push_back({static_cast<Kind>(kind), text});
      name_types_.push_back(NameType::kKnown);
    } else {
      // The placeholder is a detail, because readers know that kind and no event in a batch has it.
      batch_.names.push_back({Kind::kDetail, ""});
      name_types_.push_back(IsLaterInstant(kind) ? NameType::kUnknownInstant
                                                 : NameType::kUnknownSpan);
    }
    return true;
  }

  bool OnSegment(const Track& track, uint64_t reopened, int64_t /*start_ns*/) {
    if (!EndSegment()) return false;
    batch_.tracks.push_back(track);
    reopened_ = reopened;
    return true;
  }

  bool OnEvent(uint64_t name, int64_t worker_ns) {
    if (!Begin(name, worker_ns)) return false;
    RunPlainOps();
    return true;
  }

  bool OnArgs(Args args) {
    if (args_target_ != nullptr) *args_target_ = args;
    if (const std::optional<Annotation> annotation = std::exchange(annotation_, {})) {
      const Name& name = batch_.names[annotation->name];
      (this->*(name.kind == Kind::kDetail ? &Pass::AddDetail : &Pass::AddOffCpu))(
          name.text, annotation->ns, args);
    }
    args_target_ = nullptr;
    return copied_bytes_ <= kMaxCopiedBytes;
  }

  bool OnEnd(int64_t worker_ns, bool cut) {
    if (depth_ == 0) return false;
    End(worker_ns, cut);
    RunPlainOps();
    return true;
  }

  static int64_t DurationOf(Args args) {
    return std::clamp<int64_t>(args.Find<int64_t>(kDurationArg).value_or(0), 0, kMaxTimeNs);
  }

  bool IsOutsideWindow(int64_t start_ns, int64_t end_ns) const {
    return (start_ns < options_.from_ns && end_ns <= options_.from_ns) ||
           (end_ns > options_.to_ns && start_ns >= options_.to_ns);
  }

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
    const NameType type = name_types_[name];
    const bool hidden = type != NameType::kKnown || (CategoryOf(kind) & options_.categories) == 0;
    const int64_t start_ns = Correct(worker_ns);
    if (IsInstant(kind) && type != NameType::kUnknownSpan) [[unlikely]] {
      AddInstant(name, start_ns, hidden);
      return true;
    }
    if (depth_ == kMaxDepth) return false;
    const Frame& parent = stack_[depth_];
    Frame& frame = stack_[++depth_];
    // The fields are set one by one, because GCC builds an assigned aggregate on the stack first,
    // which doubles the cost.
    frame.worker_ns = worker_ns;
    frame.start_ns = start_ns;
    frame.clipped_ns = hidden ? parent.clipped_ns : Clip(start_ns);
    frame.sums = {};
    frame.sums.scheduled = batch_.tracks.back().scheduled;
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
    const bool scheduled = frame.sums.scheduled && before.sums.scheduled;
    frame.sums = before.sums;
    frame.sums.scheduled = scheduled;
    if (!before.detailed) return;
    AppendArgs(frame, before.args);
    args_target_ = nullptr;  // The carried arguments already start with the repeated ones.
  }

  void AppendArgs(Frame& frame, std::string_view bytes) {
    if (frame.detailed_args == nullptr) {
      frame.detailed_args = &decoded_.detailed_args_.emplace_back(frame.args.bytes());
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
    frame.sums.estimated |= estimated;
    int64_t& sum_ns = state == kPreemptedName ? frame.sums.preempted_ns : frame.sums.blocked_ns;
    sum_ns = std::clamp<int64_t>(
        sum_ns + Clip(ns) - Clip(std::max(ns - DurationOf(args), frame.start_ns)), 0, kMaxTimeNs);
  }

  void AddInstant(uint32_t name, int64_t ns, bool hidden) {
    args_target_ = nullptr;
    annotation_.reset();
    if (name_types_[name] != NameType::kKnown) [[unlikely]] {
      if (!IsOutsideWindow(ns, ns)) ++decoded_.unknown_events;
      return;
    }
    const Kind kind = batch_.names[name].kind;
    if (kind == Kind::kDetail || kind == Kind::kOffCpu) annotation_ = {name, ns};
    if (kind == Kind::kDetail || hidden || IsOutsideWindow(ns, ns)) return;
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
    const SpanSums& sums = frame.sums;
    Frame& parent = stack_[--depth_];
    if ((sums.preempted_ns | sums.blocked_ns) != 0) [[unlikely]] {
      parent.plain = false;
      parent.sums.preempted_ns = std::min(parent.sums.preempted_ns + sums.preempted_ns, kMaxTimeNs);
      parent.sums.blocked_ns = std::min(parent.sums.blocked_ns + sums.blocked_ns, kMaxTimeNs);
    }
    const int64_t end_ns = Correct(worker_ns);
    const bool outside = IsOutsideWindow(frame.start_ns, end_ns);
    if (frame.hidden) [[unlikely]] {
      parent.sums.child_ns += sums.child_ns;
      if (name_types_[frame.name] != NameType::kKnown && !outside) ++decoded_.unknown_events;
      return;
    }
    if (outside) return;
    // Where pings make a clock's rate absurd, rounding can put a later time before an earlier one.
    const int64_t duration_ns = std::max<int64_t>(Clip(end_ns) - frame.clipped_ns, 0);
    // Nothing reads the root's sum. Resetting it keeps a hostile chunk from overflowing it.
    parent.sums.child_ns = depth_ > 0 ? parent.sums.child_ns + duration_ns : 0;
    const bool has_split =
        (sums.scheduled || sums.estimated) && (options_.categories & kKernelCategory) != 0;
    const int64_t blocked_ns = has_split ? std::min(sums.blocked_ns, duration_ns) : 0;
    // The work of a step on a lane is on other tracks, so the step has no self time.
    const bool only_frames =
        batch_.tracks.back().tid == 0 && batch_.names[frame.name].kind == Kind::kStep;
    batch_.events.push_back(
        {.start_ns = frame.clipped_ns,
         .end_ns = frame.clipped_ns + duration_ns,
         .self_ns = only_frames ? 0 : std::max<int64_t>(duration_ns - sums.child_ns, 0),
         .args = frame.args,
         .name = frame.name,
         .track = static_cast<uint32_t>(batch_.tracks.size() - 1),
         .depth = parent.child_depth,
         .cut_start = frame.start_ns<options_.from_ns, .cut_end = end_ns> options_.to_ns || cut,
         .starts_with_parent = parent.clipped_ns == frame.clipped_ns,
         .has_split = has_split,
         .parent = parent.child_parent,
         .preempted_ns = has_split ? std::min(sums.preempted_ns, duration_ns - blocked_ns) : 0,
         .blocked_ns = blocked_ns});
  }

  // The fast path, in decode_fast_path.cc.
  void RunPlainOps();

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
    open.last_ns = parser_.now_ns;
    open.spans.resize(depth_);
    open.bytes = sizeof open + open.name.capacity() + (open.spans.capacity() * sizeof(OpenSpan));
    for (; depth_ > 0; --depth_) {
      const Frame& frame = stack_[depth_];
      OpenSpan& span = open.spans[depth_ - 1];
      span.kind = batch_.names[frame.name].kind;
      span.name = batch_.names[frame.name].text;
      span.args = frame.args.bytes();
      span.worker_ns = frame.worker_ns;
      span.sums = frame.sums;
      span.detailed = frame.detailed_args != nullptr;
      span.unknown = name_types_[frame.name] != NameType::kKnown;
      open.bytes += span.name.capacity() + span.args.capacity();
      copied_bytes_ += span.name.size() + span.args.size();
      if (decoder_.open_bytes_ + open.bytes > kMaxOpenSpanBytes) return false;
    }
    decoder_.open_bytes_ += open.bytes;
    return copied_bytes_ <= kMaxCopiedBytes;
  }

  ChunkDecoder& decoder_;
  const DecodeOptions& options_;
  DecodedChunk& decoded_;
  EventBatch& batch_;
  ChunkParser parser_;
  std::vector<NameType> name_types_;  // One for each of the batch's names.
  std::optional<Annotation> annotation_;
  ClockModel::Piece piece_;
  // The kinds of span that were asked for, other than steps.
  std::array<bool, kKindCount> plain_kinds_ = {};
  uint64_t reopened_ = 0;
  size_t copied_bytes_ = 0;
  Args* args_target_ = nullptr;
  size_t depth_ = 0;
  std::array<Frame, kMaxDepth + 1> stack_;  // Entry 0 stands for the track itself.
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_CHUNK_DECODE_PASS_H_
