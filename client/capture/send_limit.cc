#include "client/capture/send_limit.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::client {
namespace {

constexpr uint64_t kMib = 1 << 20;
constexpr uint64_t kBaseBytes = 64 * kMib;
// This is about 50 million spans.
constexpr uint64_t kBytesPerSecond = 256 * kMib;
// A message counts as at least this size, since even a small one takes time.
constexpr uint64_t kMessageBytes = 4 << 10;

uint64_t BytesIn(int64_t duration_ns) {
  return kBytesPerSecond * (std::max<int64_t>(duration_ns, 0) / 1'000'000) / 1000;
}

}  // namespace

std::optional<uint64_t> UnpackedBytes(std::string_view chunk) {
  ByteReader reader(chunk);
  trace::ReadChunkHeader(reader);
  uint64_t bytes = 0;
  for (size_t column = 0; column < trace::kColumnCount; ++column) {
    const uint64_t size = reader.Varint();
    if (size > trace::kMaxChunkBytes - bytes || reader.Sized().size() > size) return std::nullopt;
    bytes += size;
  }
  return reader.ok() ? std::optional(bytes) : std::nullopt;
}

SendLimit::SendLimit(int64_t duration_ns) : max_unpacked_(kBaseBytes + BytesIn(duration_ns)) {}

absl::Status SendLimit::Count(size_t stored_bytes, uint64_t unpacked_bytes) {
  unpacked_ += std::max({stored_bytes, unpacked_bytes, kMessageBytes});
  if (unpacked_ > max_unpacked_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the worker sent more than ", max_unpacked_ / kMib,
                     " MiB unpacked, which is the limit for a capture of this length"));
  }
  return absl::OkStatus();
}

void SendLimit::Lengthen(int64_t duration_ns) {
  max_unpacked_ = std::max(max_unpacked_, kBaseBytes + BytesIn(duration_ns));
}

void SendLimit::Shorten(int64_t duration_ns) {
  const uint64_t until_now = std::max(unpacked_, BytesIn(duration_ns));
  // One more second is allowed, for the worker to learn of the end.
  max_unpacked_ = std::min(max_unpacked_, kBaseBytes + until_now + kBytesPerSecond);
}

}  // namespace profctl::client
