// The layout of a chunk, shared by its encoder and decoder. docs/reference/protocol.md describes
// it.

#ifndef PROFCTL_TRACE_CHUNK_CHUNK_FORMAT_H_
#define PROFCTL_TRACE_CHUNK_CHUNK_FORMAT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/varint.h"
#include "trace/model/event.h"
#include "trace/model/limits.h"

namespace profctl::trace {

// A chunk's columns unpack to at most this many bytes in all.
inline constexpr size_t kMaxChunkBytes = 900 << 10;

// Like bytes sit together, so that each column gets an entropy code of its own.
enum ChunkColumn : uint8_t {
  kOpColumn,        // A varint for each op.
  kTimeHeadColumn,  // The first byte of each time's varint.
  kTimeTailColumn,  // The other bytes of those varints.
  kDetailColumn,    // Names, tracks and arguments.
  kColumnCount,
};

enum ChunkOp : uint8_t {
  kEndOp = 0,      // Ends the innermost span. Takes a time.
  kCutOp = 1,      // The same, where the span's thread exited inside it.
  kArgsOp = 2,     // Gives arguments to the span or instant of the op before.
  kSegmentOp = 3,  // Switches to a track, on which no span is open yet.
  kNameOp = 4,     // Adds a name to the chunk's table.
  // From here on: begins a span or makes an instant, named by entry (op - kFirstEventOp).
  // Takes a time.
  kFirstEventOp = 16,
};

// Appends what kSegmentOp takes from the detail column. `delta_ns` changes the current time.
inline void AppendSegment(std::string& out, const Track& track, uint64_t reopened,
                          int64_t delta_ns) {
  AppendVarint(out, track.id);
  AppendVarint(out, track.tid);
  AppendSized(out, track.name);
  AppendVarint(out, track.scheduled ? 1 : 0);
  AppendVarint(out, reopened);
  AppendVarint(out, ZigZag(delta_ns));
}

struct ChunkHeader {
  uint64_t sequence = 0;  // Consecutive, unless chunks were dropped in between.
  int64_t time_ns = 0;    // When the chunk was sealed, on the worker's clock.
  int64_t wall_ns = 0;    // The same moment since the Unix epoch, as the worker saw it.
  uint64_t events = 0;    // The spans that end in the chunk, and its instants.
};

inline void AppendChunkHeader(std::string& out, const ChunkHeader& header) {
  AppendVarint(out, header.sequence);
  AppendVarint(out, ZigZag(header.time_ns));
  AppendVarint(out, ZigZag(header.wall_ns));
  AppendVarint(out, header.events);
}

inline std::optional<ChunkHeader> ReadChunkHeader(ByteReader& reader) {
  const ChunkHeader header{reader.Varint(), UnZigZag(reader.Varint()), UnZigZag(reader.Varint()),
                           reader.Varint()};
  if (!reader.ok() || !IsValidTime(header.time_ns)) return std::nullopt;
  return header;
}

inline std::optional<ChunkHeader> ReadChunkHeader(std::string_view chunk) {
  ByteReader reader(chunk);
  return ReadChunkHeader(reader);
}

// The same events under another header.
inline std::string WithChunkHeader(std::string_view chunk, const ChunkHeader& header) {
  ByteReader reader(chunk);
  ReadChunkHeader(reader);
  std::string changed;
  AppendChunkHeader(changed, header);
  return changed.append(reader.rest());
}

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_CHUNK_CHUNK_FORMAT_H_
