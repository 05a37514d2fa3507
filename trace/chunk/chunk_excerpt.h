// Copies some segments of the chunk that an encoder is packing into a chunk of their own.

#ifndef PROFCTL_TRACE_CHUNK_CHUNK_EXCERPT_H_
#define PROFCTL_TRACE_CHUNK_CHUNK_EXCERPT_H_

#include <span>

#include "trace/chunk/chunk_encoder.h"

namespace profctl::trace {

// `segments` are indices into encoder.segments(), in order. The result is not compressed, and its
// header has only the count of events.
Chunk Excerpt(const ChunkEncoder& encoder, std::span<const uint32_t> segments);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_CHUNK_CHUNK_EXCERPT_H_
