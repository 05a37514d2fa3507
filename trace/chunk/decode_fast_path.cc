// The decoder's hot loop.

#include <algorithm>
#include <span>

#include "trace/chunk/decode_pass.h"

namespace profctl::trace {

// Does what Begin and End would in fewer instructions, for as long as the ops are of the usual
// sort: well-formed, of plain spans, within 2 ms of the op before, and inside both the window and
// one piece of the clock. It stops before any other op, and leaves that to the parser.
[[gnu::flatten, gnu::noinline, gnu::hot]] void ChunkDecoder::Pass::RunPlainOps() {
  ByteReader& ops = parser_.ops;
  ByteReader& heads = parser_.heads;
  ByteReader& tails = parser_.tails;
  if (ops.empty() || ops.rest()[0] == kArgsOp || reopened_ > 0 || !piece_.Covers(parser_.now_ns))
    return;
  const auto* op = reinterpret_cast<const uint8_t*>(ops.rest().data());
  const auto* head = reinterpret_cast<const uint8_t*>(heads.rest().data());
  const auto* tail = reinterpret_cast<const uint8_t*>(tails.rest().data());
  const uint8_t* const first_op = op;
  const uint8_t* const first_head = head;
  const uint8_t* const first_tail = tail;
  // An op takes at least one byte and exactly one head, so this bounds both columns. The last byte
  // is left out, because it may be half of an op.
  const uint8_t* const ops_end = op + std::min(ops.rest().size() - 1, heads.rest().size());
  const uint8_t* const tails_end = tail + tails.rest().size();
  // These are local copies, so the compiler knows that the stores below do not change them.
  ClockModel::Piece piece = piece_;
  piece.to_ns = std::min(piece.to_ns, kMaxTimeNs);
  const int64_t origin_ns = options_.origin_ns;
  const int64_t from_ns = options_.from_ns;
  const int64_t to_ns = options_.to_ns;
  const std::span<const Name> names = batch_.names;
  const auto track = static_cast<uint32_t>(batch_.tracks.size() - 1);
  const bool scheduled = batch_.tracks.back().scheduled;
  const bool has_split = scheduled && (options_.categories & kKernelCategory) != 0;
  int64_t now_ns = parser_.now_ns;
  Frame* frame = &stack_[depth_];
  const Frame* begun = nullptr;

  // Reads the next op's time with no branch on its length, since one, two and three bytes are
  // about equally likely.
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
  // Adds the event for a child of `*frame` that ends now.
  const auto add_event = [&](uint32_t name, int64_t start_ns, int64_t child_ns) -> Event& {
    const int64_t duration_ns = ns - start_ns;
    frame->sums.child_ns = frame == stack_.data() ? 0 : frame->sums.child_ns + duration_ns;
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
      add_event(ended.name, ended.start_ns, ended.sums.child_ns).args = ended.args;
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
    frame->sums = {};
    frame->sums.scheduled = scheduled;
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
  parser_.now_ns = now_ns;
  depth_ = frame - stack_.data();
  args_target_ = begun != nullptr ? &frame->args : nullptr;
  annotation_.reset();
}

}  // namespace profctl::trace
