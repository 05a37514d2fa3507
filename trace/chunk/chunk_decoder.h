// Turns one worker's chunks back into events, on the corrected clock and inside a window.
//
//   ChunkDecoder decoder(options);
//   DecodedChunk decoded;
//   for (std::string_view chunk : chunks) {
//     if (decoder.Decode(chunk, decoded).ok()) Use(decoded.batch);
//   }
//   while (decoder.Finish(decoded)) Use(decoded.batch);
//
// Any bytes are safe to pass, and memory stays within trace/model/limits.h. Not thread-safe.

#ifndef PROFCTL_TRACE_CHUNK_CHUNK_DECODER_H_
#define PROFCTL_TRACE_CHUNK_CHUNK_DECODER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "trace/chunk/chunk_format.h"
#include "trace/chunk/chunk_parser.h"
#include "trace/clock/clock_model.h"
#include "trace/model/event.h"

namespace profctl::trace {

// A batch and the memory that its views point into. Several decoders can take turns with one.
class DecodedChunk {
 public:
  EventBatch batch;
  // The work that the last call made, whether or not it failed, as trace/model/limits.h counts it.
  uint64_t weight = 0;
  // The events in the window that the last call skipped, because their kinds are unknown.
  uint64_t unknown_events = 0;

 private:
  friend class ChunkDecoder;

  ChunkUnpacker unpacker_;
  std::deque<std::string> detailed_args_;  // The arguments of spans that had details added.
};

struct DecodeOptions {
  uint32_t categories = kAllCategories;
  ClockModel clock;
  // Subtracted from every corrected time.
  int64_t origin_ns = 0;
  // After that, events outside this window are left out and spans that cross it are cut.
  int64_t from_ns = -kMaxTimeNs;
  int64_t to_ns = kMaxTimeNs;
};

class ChunkDecoder {
 public:
  explicit ChunkDecoder(DecodeOptions options = {});

  // Gives the events that end in `chunk`. After an error the batch is empty, and later chunks
  // still decode.
  absl::Status Decode(std::string_view chunk, DecodedChunk& decoded);

  // Gives the spans that never ended, cut at the last chunk's time: one track's for each call,
  // until it returns false.
  bool Finish(DecodedChunk& decoded);

  // Closes the window, for a reader that learns of its end only with the last chunks.
  void set_to_ns(int64_t to_ns) { options_.to_ns = to_ns; }

 private:
  class Pass;

  // What a span has gathered from the events inside it.
  struct SpanSums {
    int64_t child_ns = 0;
    int64_t preempted_ns = 0;
    int64_t blocked_ns = 0;
    bool scheduled = false;  // Its track was scheduled in every segment so far.
    bool estimated = false;
  };
  struct OpenSpan {
    Kind kind;
    std::string name;
    std::string args;
    int64_t worker_ns;
    SpanSums sums;
    bool detailed;
    bool unknown;  // Its kind is unknown, and `kind` is a placeholder.
  };
  struct OpenTrack {
    uint32_t tid = 0;
    std::string name;
    bool scheduled = false;
    int64_t last_ns = 0;
    std::vector<OpenSpan> spans;
    size_t bytes = 0;  // The memory that this struct holds.
  };

  void ForgetOpenSpans();

  DecodeOptions options_;
  ChunkHeader last_header_;
  std::map<uint64_t, OpenTrack> open_;  // By track id.
  size_t open_bytes_ = 0;
  OpenTrack finished_;  // Owns the text of the batch that Finish gave last.
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_CHUNK_CHUNK_DECODER_H_
