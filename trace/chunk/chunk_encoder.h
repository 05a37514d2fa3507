// Packs one worker's events into chunks, each of which decodes alone.
//
//   encoder.StartSegment(track, /*reopened=*/0, start_ns);
//   encoder.Begin(encoder.Intern({Kind::kSpan, "forward"}), start_ns);
//   encoder.End(end_ns);
//   Chunk chunk = encoder.Seal(now_ns, wall_ns);
//
// A segment is a run of one track's events in time order. It starts by repeating the Begin and
// arguments of each span that an earlier segment left open. The caller seals a chunk before size()
// passes kMaxChunkBytes. Not thread-safe.

#ifndef PROFCTL_TRACE_CHUNK_CHUNK_ENCODER_H_
#define PROFCTL_TRACE_CHUNK_CHUNK_ENCODER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/hash_table.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/event.h"

struct ZSTD_CCtx_s;

namespace profctl::trace {

struct Chunk {
  ChunkHeader header;
  std::string bytes;  // The header included.
};

class ChunkEncoder {
 public:
  // How things stood where a segment of the current chunk began.
  struct Segment {
    size_t size() const { return std::accumulate(offsets.begin(), offsets.end(), size_t{0}); }

    std::array<size_t, kColumnCount> offsets{};
    uint64_t events = 0;
    int64_t previous_ns = 0;  // The time of the op before.
    uint64_t track_id = 0;
    uint32_t tid = 0;
    int64_t start_ns = 0;
  };

  // Where the next op goes. A loop that adds many works on a copy, which stays in registers, and
  // hands it back before it calls the encoder again. The columns have room for a whole chunk, so
  // appending needs no check.
  class Cursor {
   public:
    void Begin(uint32_t name, int64_t time_ns) { AddTimedOp(kFirstEventOp + name, time_ns); }
    void End(int64_t time_ns) { AddLastOp(kEndOp, time_ns); }

    // Begin and End, if each of their numbers takes one byte. Otherwise it does nothing.
    bool TryShortSpan(uint32_t name, int64_t start_ns, int64_t end_ns) {
      const uint64_t op = uint64_t{kFirstEventOp} + name;
      const auto gap = static_cast<uint64_t>(start_ns - last_ns_);
      const auto duration = static_cast<uint64_t>(end_ns - start_ns);
      if ((op | gap | duration) >= 0x80) return false;
      *op_++ = static_cast<char>(op);
      *op_++ = kEndOp;
      *time_head_++ = static_cast<char>(gap);
      *time_head_++ = static_cast<char>(duration);
      last_ns_ = end_ns;
      ++events_;
      return true;
    }

    int64_t last_ns() const { return last_ns_; }

   private:
    friend ChunkEncoder;

    void AddOp(uint32_t op) { op_ = PutVarint(op_, op); }

    // Whether a time has a tail is hard to predict, so that takes no branch.
    void AddTimedOp(uint32_t op, int64_t time_ns) {
      const auto delta = static_cast<uint64_t>(time_ns - last_ns_);
      last_ns_ = time_ns;
      AddOp(op);
      const uint64_t tail = delta >> 7;
      const auto has_tail = static_cast<uint64_t>(tail != 0);
      *time_head_++ = static_cast<char>(delta | (has_tail << 7));
      time_tail_ = PutVarint(time_tail_, tail) - 1 + has_tail;
    }

    // An op that completes an event.
    void AddLastOp(uint32_t op, int64_t time_ns) {
      ++events_;
      AddTimedOp(op, time_ns);
    }

    char* op_ = nullptr;
    char* time_head_ = nullptr;
    char* time_tail_ = nullptr;
    int64_t last_ns_ = 0;
    uint64_t events_ = 0;
  };

  explicit ChunkEncoder(uint64_t first_sequence = 0);

  // The bytes of the chunk so far, before compression.
  size_t size() const { return Here().size(); }

  // The name's index in this chunk.
  uint32_t Intern(const Name& name);

  // `reopened` is the number of Begin calls to come that repeat open spans, and `start_ns` is no
  // later than the segment's first time.
  void StartSegment(const Track& track, size_t reopened, int64_t start_ns);

  void Begin(uint32_t name, int64_t time_ns) { cursor_.Begin(name, time_ns); }
  void End(int64_t time_ns) { cursor_.End(time_ns); }
  void Cut(int64_t time_ns) { cursor_.AddLastOp(kCutOp, time_ns); }
  void Instant(uint32_t name, int64_t time_ns) { cursor_.AddLastOp(kFirstEventOp + name, time_ns); }
  // An instant that only says more about a span, and so is not counted as an event.
  void Annotation(uint32_t name, int64_t time_ns) { cursor_.Begin(name, time_ns); }

  Cursor cursor() const { return cursor_; }
  void set_cursor(const Cursor& cursor) { cursor_ = cursor; }

  // Directly after Begin or Instant.
  void AddArgs(Args args);

  // Returns the chunk and starts the next.
  Chunk Seal(int64_t time_ns, int64_t wall_ns);

  // The current chunk as it stands, for copying parts of it.
  std::span<const Segment> segments() const { return segments_; }
  Segment EndOf(size_t segment) const {
    return segment + 1 < segments_.size() ? segments_[segment + 1] : Here();
  }
  std::string_view column(ChunkColumn column) const;
  // A name's kind and text, as they follow kNameOp.
  std::string_view Definition(uint32_t name) const;

 private:
  using Column = std::unique_ptr<char[]>;

  // Pages are touched only when used.
  static Column NewColumn() { return std::make_unique_for_overwrite<char[]>(kMaxChunkBytes); }

  Segment Here() const {
    return {{static_cast<size_t>(cursor_.op_ - ops_.get()),
             static_cast<size_t>(cursor_.time_head_ - time_heads_.get()),
             static_cast<size_t>(cursor_.time_tail_ - time_tails_.get()), details_.size()},
            cursor_.events_,
            cursor_.last_ns_};
  }

  void Rewind();
  void AppendColumn(std::string& out, std::string_view column, int level);

  uint64_t sequence_;
  Column ops_ = NewColumn();
  Column time_heads_ = NewColumn();
  Column time_tails_ = NewColumn();
  Cursor cursor_;
  std::string details_;
  std::vector<Segment> segments_;
  std::vector<std::pair<uint32_t, uint32_t>> definitions_;  // Offsets and sizes in details_.
  HashMap<std::string, uint32_t> names_[kKindCount];
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> zstd_;
  std::string packed_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_CHUNK_CHUNK_ENCODER_H_
