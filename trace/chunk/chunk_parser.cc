#include "trace/chunk/chunk_parser.h"

#include <zstd.h>

#include <algorithm>

namespace profctl::trace {
namespace {

// Zeros follow the last column, so that the decoder's fast path can read the start of a time's tail
// before it knows whether there is one.
constexpr size_t kPaddingBytes = 2;

}  // namespace

ChunkUnpacker::ChunkUnpacker()
    : bytes_(std::make_unique_for_overwrite<char[]>(kMaxChunkBytes + kPaddingBytes)),
      zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

bool ChunkUnpacker::Unpack(ByteReader& chunk, ChunkParser& parser, uint64_t& weight) {
  char* out = bytes_.get();
  size_t room = kMaxChunkBytes;
  for (ByteReader* column : {&parser.ops, &parser.heads, &parser.tails, &parser.details}) {
    const uint64_t size = chunk.Varint();
    const std::string_view stored = chunk.Sized();
    if (!chunk.ok() || size > room) return false;
    weight += column == &parser.ops ? kOpWeight * size : size;
    if (stored.size() == size) {
      std::ranges::copy(stored, out);
    } else if (zstd_ == nullptr ||
               ZSTD_decompressDCtx(zstd_.get(), out, size, stored.data(), stored.size()) != size) {
      return false;
    }
    *column = ByteReader({out, size});
    out += size;
    room -= size;
  }
  std::fill_n(out, kPaddingBytes, 0);
  parser.now_ns = 0;
  return true;
}

}  // namespace profctl::trace
