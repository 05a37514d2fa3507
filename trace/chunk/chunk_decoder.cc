#include "trace/chunk/chunk_decoder.h"

#include <optional>
#include <utility>

#include "trace/chunk/decode_pass.h"

namespace profctl::trace {

ChunkDecoder::ChunkDecoder(DecodeOptions options) : options_(std::move(options)) {}

absl::Status ChunkDecoder::Decode(std::string_view chunk, DecodedChunk& decoded) {
  Pass pass(*this, decoded);
  ByteReader reader(chunk);
  const std::optional<ChunkHeader> header = ReadChunkHeader(reader);
  // Spans left open before a gap may have ended in it. Those that did not are repeated later.
  if (!header || header->sequence != last_header_.sequence + 1) ForgetOpenSpans();
  const bool is_whole = header && pass.Run(reader);
  decoded.weight += pass.copied_bytes();
  if (!header || !is_whole) {
    decoded.batch.events.clear();
    decoded.batch.names.clear();
    decoded.unknown_events = 0;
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
