#include "trace/chunk/chunk_excerpt.h"

#include <array>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace profctl::trace {
namespace {

// Times are copied as they are. Ops are not, because names get new numbers.
class Copier {
 public:
  explicit Copier(const ChunkEncoder& encoder) : encoder_(encoder) {}

  void Copy(uint32_t index) {
    const ChunkEncoder::Segment& segment = encoder_.segments()[index];
    const ChunkEncoder::Segment end = encoder_.EndOf(index);
    const auto slice = [&](ChunkColumn column) {
      return encoder_.column(column).substr(segment.offsets[column],
                                            end.offsets[column] - segment.offsets[column]);
    };
    columns_[kTimeHeadColumn] += slice(kTimeHeadColumn);
    columns_[kTimeTailColumn] += slice(kTimeTailColumn);
    ByteReader details(slice(kDetailColumn));
    for (ByteReader ops(slice(kOpColumn)); !ops.empty();) CopyOp(ops.Varint(), segment, details);
    last_ns_ = end.previous_ns;
    events_ += end.events - segment.events;
  }

  Chunk Finish() const {
    Chunk chunk{{.events = events_}};
    AppendChunkHeader(chunk.bytes, chunk.header);
    for (const std::string& column : columns_) {
      AppendVarint(chunk.bytes, column.size());
      AppendSized(chunk.bytes, column);
    }
    chunk.bytes.shrink_to_fit();
    return chunk;
  }

 private:
  void CopyOp(uint64_t op, const ChunkEncoder::Segment& segment, ByteReader& details) {
    std::string& out = columns_[kDetailColumn];
    if (op == kNameOp) {
      details.Varint();
      details.Sized();
      return;
    }
    if (op == kArgsOp) {
      AppendSized(out, details.Sized());
    } else if (op == kSegmentOp) {
      AppendVarint(out,
                   details.Varint());  // The track's id, tid, name and whether it is scheduled.
      AppendVarint(out, details.Varint());
      AppendSized(out, details.Sized());
      AppendVarint(out, details.Varint());
      AppendVarint(out, details.Varint());  // The spans that it reopens.
      AppendVarint(out, ZigZag(segment.previous_ns + UnZigZag(details.Varint()) - last_ns_));
    } else if (op >= kFirstEventOp) {
      op = kFirstEventOp + Intern(op - kFirstEventOp);
    }
    AppendVarint(columns_[kOpColumn], op);
  }

  uint32_t Intern(uint32_t name) {
    const auto [entry, added] = names_.try_emplace(name, names_.size());
    if (added) {
      AppendVarint(columns_[kOpColumn], kNameOp);
      columns_[kDetailColumn] += encoder_.Definition(name);
    }
    return entry->second;
  }

  const ChunkEncoder& encoder_;
  std::array<std::string, kColumnCount> columns_;
  absl::flat_hash_map<uint32_t, uint32_t> names_;
  int64_t last_ns_ = 0;
  uint64_t events_ = 0;
};

}  // namespace

Chunk Excerpt(const ChunkEncoder& encoder, std::span<const uint32_t> segments) {
  Copier copier(encoder);
  for (const uint32_t segment : segments) copier.Copy(segment);
  return copier.Finish();
}

}  // namespace profctl::trace
