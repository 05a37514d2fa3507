#include "trace/chunk_encoder.h"

#define ZSTD_STATIC_LINKING_ONLY  // For the name of ZSTD_c_literalCompressionMode.
#include <zstd.h>

#include <utility>

namespace profctl::trace {
namespace {

constexpr int kRepetitiveLevel = 1;
// Times hold no repeats worth finding. This level skips most of the search and leaves the work to
// the entropy coder.
constexpr int kNoisyLevel = -1000;

}  // namespace

ChunkEncoder::ChunkEncoder(uint64_t first_sequence)
    : sequence_(first_sequence), zstd_(ZSTD_createCCtx(), ZSTD_freeCCtx) {}

uint32_t ChunkEncoder::Intern(const Name& name) {
  auto& names = names_[static_cast<uint8_t>(name.kind)];
  const auto [entry, added] = names.try_emplace(name.text, definitions_.size());
  if (added) {
    const size_t offset = details_.size();
    ops_.AddVarint(kNameOp);
    AppendVarint(details_, static_cast<uint8_t>(name.kind));
    AppendSized(details_, name.text);
    definitions_.emplace_back(offset, details_.size() - offset);
  }
  return entry->second;
}

void ChunkEncoder::StartSegment(const Track& track, size_t reopened, int64_t start_ns) {
  Segment& segment = segments_.emplace_back(Here());
  segment.track_id = track.id;
  segment.tid = track.tid;
  segment.start_ns = start_ns;
  ops_.AddVarint(kSegmentOp);
  AppendVarint(details_, track.id);
  AppendVarint(details_, track.tid);
  AppendSized(details_, track.name);
  AppendVarint(details_, track.scheduled ? 1 : 0);
  AppendVarint(details_, reopened);
  AppendVarint(details_, ZigZag(start_ns - last_ns_));
  last_ns_ = start_ns;
}

void ChunkEncoder::AddArgs(Args args) {
  if (args.empty()) return;
  ops_.AddVarint(kArgsOp);
  AppendSized(details_, args.bytes());
}

ChunkEncoder::Segment ChunkEncoder::Here() const {
  return {
      {ops_.size(), time_heads_.size(), time_tails_.size(), details_.size()}, events_, last_ns_};
}

std::string_view ChunkEncoder::column(ChunkColumn column) const {
  return std::array<std::string_view, kColumnCount>{ops_.view(), time_heads_.view(),
                                                    time_tails_.view(), details_}[column];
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
  Chunk chunk{{sequence_++, time_ns, wall_ns, std::exchange(events_, 0)}};
  AppendChunkHeader(chunk.bytes, chunk.header);
  AppendColumn(chunk.bytes, ops_.view(), kRepetitiveLevel);
  AppendColumn(chunk.bytes, time_heads_.view(), kNoisyLevel);
  AppendColumn(chunk.bytes, time_tails_.view(), kNoisyLevel);
  AppendColumn(chunk.bytes, details_, kRepetitiveLevel);
  chunk.bytes.shrink_to_fit();

  ops_.Clear();
  time_heads_.Clear();
  time_tails_.Clear();
  details_.clear();
  for (auto& names : names_) names.clear();
  definitions_.clear();
  segments_.clear();
  last_ns_ = 0;
  return chunk;
}

}  // namespace profctl::trace
