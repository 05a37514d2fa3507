#include "trace/chunk/chunk_encoder.h"

#define ZSTD_STATIC_LINKING_ONLY  // For the name of ZSTD_c_literalCompressionMode.
#include <zstd.h>

namespace profctl::trace {
namespace {

constexpr int kRepetitiveLevel = 1;
// Times hold no repeats worth finding. This level skips most of the search and leaves the work to
// the entropy coder.
constexpr int kNoisyLevel = -1000;

}  // namespace

ChunkEncoder::ChunkEncoder(uint64_t first_sequence)
    : sequence_(first_sequence), zstd_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  Rewind();
}

void ChunkEncoder::Rewind() {
  cursor_ = {};
  cursor_.op_ = ops_.get();
  cursor_.time_head_ = time_heads_.get();
  cursor_.time_tail_ = time_tails_.get();
}

uint32_t ChunkEncoder::Intern(const Name& name) {
  auto& names = names_[static_cast<uint8_t>(name.kind)];
  if (const auto known = names.find(name.text); known != names.end()) return known->second;
  const uint32_t index = definitions_.size();
  names.emplace(name.text, index);
  const size_t offset = details_.size();
  cursor_.AddOp(kNameOp);
  AppendVarint(details_, static_cast<uint8_t>(name.kind));
  AppendSized(details_, name.text);
  definitions_.emplace_back(offset, details_.size() - offset);
  return index;
}

void ChunkEncoder::StartSegment(const Track& track, size_t reopened, int64_t start_ns) {
  Segment& segment = segments_.emplace_back(Here());
  segment.track_id = track.id;
  segment.tid = track.tid;
  segment.start_ns = start_ns;
  cursor_.AddOp(kSegmentOp);
  AppendSegment(details_, track, reopened, start_ns - cursor_.last_ns_);
  cursor_.last_ns_ = start_ns;
}

void ChunkEncoder::AddArgs(Args args) {
  if (args.empty()) return;
  cursor_.AddOp(kArgsOp);
  AppendSized(details_, args.bytes());
}

std::string_view ChunkEncoder::column(ChunkColumn column) const {
  const std::array<const char*, kColumnCount> starts = {ops_.get(), time_heads_.get(),
                                                        time_tails_.get(), details_.data()};
  return {starts[column], Here().offsets[column]};
}

std::string_view ChunkEncoder::Definition(uint32_t name) const {
  return column(kDetailColumn).substr(definitions_[name].first, definitions_[name].second);
}

void ChunkEncoder::AppendColumn(std::string& out, std::string_view column, int level) {
  std::string_view stored = column;
  if (zstd_ != nullptr && !column.empty()) {
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_compressionLevel, level);
    // Negative levels switch the entropy coder off unless told otherwise.
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
    if (packed_.size() < column.size()) packed_.resize(column.size());
    const size_t size =
        ZSTD_compress2(zstd_.get(), packed_.data(), column.size(), column.data(), column.size());
    if (ZSTD_isError(size) != 0) {
      ZSTD_CCtx_reset(zstd_.get(), ZSTD_reset_session_only);
    } else if (size < column.size()) {
      stored = {packed_.data(), size};
    }
  }
  AppendVarint(out, column.size());
  AppendSized(out, stored);
}

Chunk ChunkEncoder::Seal(int64_t time_ns, int64_t wall_ns) {
  Chunk chunk{{sequence_++, time_ns, wall_ns, cursor_.events_}};
  AppendChunkHeader(chunk.bytes, chunk.header);
  AppendColumn(chunk.bytes, column(kOpColumn), kRepetitiveLevel);
  AppendColumn(chunk.bytes, column(kTimeHeadColumn), kNoisyLevel);
  AppendColumn(chunk.bytes, column(kTimeTailColumn), kNoisyLevel);
  AppendColumn(chunk.bytes, details_, kRepetitiveLevel);
  chunk.bytes.shrink_to_fit();

  Rewind();
  details_.clear();
  for (auto& names : names_) names.clear();
  definitions_.clear();
  segments_.clear();
  return chunk;
}

}  // namespace profctl::trace
