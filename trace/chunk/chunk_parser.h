// Parses the bytes of a chunk into ops. Everything that reads a chunk goes through this file.
//
//   ByteReader reader(chunk);
//   ReadChunkHeader(reader);
//   ChunkParser parser;
//   const bool ok = unpacker.Unpack(reader, parser, weight) && parser.Run(visitor);
//
// Any bytes are safe to pass. Not thread-safe.

#ifndef PROFCTL_TRACE_CHUNK_CHUNK_PARSER_H_
#define PROFCTL_TRACE_CHUNK_CHUNK_PARSER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/varint.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/event.h"

struct ZSTD_DCtx_s;

namespace profctl::trace {

// A position in a chunk's unpacked columns. The members are public for the decoder's fast path.
struct ChunkParser {
  // Calls one method of `visitor` for each op that is left, and returns false if the columns are
  // malformed or if a method returns false. The methods are:
  //
  //   bool OnName(uint64_t kind, std::string_view text);  // The kind may be an unknown one.
  //   bool OnSegment(const Track& track, uint64_t reopened, int64_t start_ns);
  //   bool OnEvent(uint64_t name, int64_t ns);            // The name's index is not checked.
  //   bool OnArgs(Args args);
  //   bool OnEnd(int64_t ns, bool cut);
  template <typename Visitor>
  bool Run(Visitor& visitor) {
    while (!ops.empty()) {
      const uint64_t op = ops.Varint();
      if (op > kCutOp && op < kFirstEventOp) [[unlikely]] {
        if (!RunUntimedOp(op, visitor)) return false;
        continue;
      }
      const uint8_t head = heads.Byte();
      const uint64_t delta = head < 0x80 ? head : (head & 0x7fU) | (tails.Varint() << 7);
      if (delta >= static_cast<uint64_t>(kMaxTimeNs - now_ns)) return false;
      now_ns += static_cast<int64_t>(delta);
      const bool accepted = op <= kCutOp ? visitor.OnEnd(now_ns, op == kCutOp)
                                         : visitor.OnEvent(op - kFirstEventOp, now_ns);
      if (!accepted) return false;
    }
    return ops.ok() && heads.ok() && tails.ok() && details.ok();
  }

  // Lets OnEvent take its event's arguments at once, in place of a call to OnArgs.
  Args TakeArgs() {
    if (ops.empty() || ops.rest().front() != kArgsOp) return {};
    ops.Byte();
    return Args(details.Sized());
  }

  ByteReader ops;
  ByteReader heads;
  ByteReader tails;
  ByteReader details;
  int64_t now_ns = 0;  // During OnSegment, this is still the previous segment's last time.

 private:
  template <typename Visitor>
  bool RunUntimedOp(uint64_t op, Visitor& visitor) {
    if (op == kArgsOp) {
      const Args args(details.Sized());
      return details.ok() && visitor.OnArgs(args);
    }
    if (op == kNameOp) {
      const uint64_t kind = details.Varint();
      const std::string_view text = details.Sized();
      return details.ok() && visitor.OnName(kind, text);
    }
    if (op != kSegmentOp) return false;
    const Track track{details.Varint(), static_cast<uint32_t>(details.Varint()), details.Sized(),
                      details.Varint() != 0};
    const uint64_t reopened = details.Varint();
    int64_t start_ns = 0;
    if (__builtin_add_overflow(now_ns, UnZigZag(details.Varint()), &start_ns) ||
        !IsValidTime(start_ns) || !details.ok() || !visitor.OnSegment(track, reopened, start_ns)) {
      return false;
    }
    now_ns = start_ns;
    return true;
  }
};

// Decompresses chunks' columns into one buffer, which each call reuses.
class ChunkUnpacker {
 public:
  ChunkUnpacker();

  // Points `parser` at the columns that follow the header in `chunk`, or returns false if they are
  // malformed. Either way it adds the work to `weight`, as trace/model/limits.h counts it.
  bool Unpack(ByteReader& chunk, ChunkParser& parser, uint64_t& weight);

 private:
  std::unique_ptr<char[]> bytes_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_CHUNK_CHUNK_PARSER_H_
