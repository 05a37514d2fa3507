#include "trace/chunk/chunk_excerpt.h"

#include <array>
#include <string>

#include "base/hash_table.h"
#include "trace/chunk/chunk_parser.h"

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
    ChunkParser parser{ByteReader(slice(kOpColumn)), ByteReader(slice(kTimeHeadColumn)),
                       ByteReader(slice(kTimeTailColumn)), ByteReader(slice(kDetailColumn)),
                       segment.previous_ns};
    parser.Run(*this);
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
  friend ChunkParser;

  // Intern defines each name where it is first used.
  static bool OnName(uint64_t /*kind*/, std::string_view /*text*/) { return true; }

  bool OnSegment(const Track& track, uint64_t reopened, int64_t start_ns) {
    AppendSegment(columns_[kDetailColumn], track, reopened, start_ns - last_ns_);
    return AddOp(kSegmentOp);
  }

  bool OnEvent(uint64_t name, int64_t /*ns*/) { return AddOp(kFirstEventOp + Intern(name)); }

  bool OnArgs(Args args) {
    AppendSized(columns_[kDetailColumn], args.bytes());
    return AddOp(kArgsOp);
  }

  bool OnEnd(int64_t /*ns*/, bool cut) { return AddOp(cut ? kCutOp : kEndOp); }

  bool AddOp(uint64_t op) {
    AppendVarint(columns_[kOpColumn], op);
    return true;
  }

  uint32_t Intern(uint32_t name) {
    const auto [entry, added] = names_.try_emplace(name, names_.size());
    if (added) {
      AddOp(kNameOp);
      columns_[kDetailColumn] += encoder_.Definition(name);
    }
    return entry->second;
  }

  const ChunkEncoder& encoder_;
  std::array<std::string, kColumnCount> columns_;
  HashMap<uint32_t, uint32_t> names_;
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
