// The drain's output: an encoder that knows call sites and ticks, and hands on each chunk that it
// seals. Only the drain's thread uses it.

#ifndef PROFCTL_AGENT_DRAIN_PACKER_H_
#define PROFCTL_AGENT_DRAIN_PACKER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/record/clock.h"
#include "agent/record/record.h"
#include "agent/record/ticks.h"
#include "trace/chunk/chunk_encoder.h"

namespace profctl::agent {

// Converts the ticks in a record's first word to the worker's time.
class WordClock {
 public:
  // The result is valid for records that were published before this call.
  explicit WordClock(const TickScale& scale)
      : WordClock(scale, static_cast<int64_t>(ReadTicks() - scale.anchor_ticks()) + kSkewTicks) {}

  // 48 bits of ticks reach back a day. A record left over from a capture before that gets some time
  // within that day, which keeps it out of any window still to open.
  int64_t operator()(Word word) const {
    const Word age = latest_ - (word | UINT16_MAX);
    return latest_ns_ - static_cast<int64_t>((__uint128_t{age} * ns_per_word_) >> 64);
  }

 private:
  // Far more than another core's counter can be ahead of this one's.
  static constexpr int64_t kSkewTicks = 10'000'000;

  WordClock(const TickScale& scale, int64_t ahead)
      : latest_(MakeWord(UINT16_MAX, scale.anchor_ticks() + ahead)),
        latest_ns_(scale.anchor_ns() +
                   static_cast<int64_t>(static_cast<double>(ahead) * scale.ns_per_tick())),
        ns_per_word_(static_cast<uint64_t>(std::clamp(scale.ns_per_tick(), 0.0, 1000.0) * 0x1p48)) {
  }

  Word latest_;
  int64_t latest_ns_;
  uint64_t ns_per_word_;  // In units of 2^-64, since integers are quicker here than doubles.
};

class Packer {
 public:
  // Receives the encoder when a chunk is ready, and a function that seals the chunk.
  using Deliver =
      std::function<void(const trace::ChunkEncoder&, absl::FunctionRef<trace::Chunk()>)>;

  // A chunk counts as full at `chunk_bytes` before compression.
  Packer(const Clock& clock, size_t chunk_bytes, Deliver deliver);

  trace::ChunkEncoder& encoder() { return encoder_; }
  TickScale& scale() { return scale_; }

  // Returns the index of a call site's name in the current chunk.
  uint32_t SiteIndex(uint32_t site);

  // What SiteIndex has returned for this chunk, by site, and kUnnamed for the others.
  static constexpr uint32_t kUnnamed = ~0U;
  std::span<const uint32_t> site_indices() const { return site_indices_; }

  // Begins a span whose name is given as text, not as a call site.
  void Begin(const trace::Name& name, trace::Args args, int64_t time_ns);
  void Instant(const trace::Name& name, trace::Args args, int64_t time_ns);

  // Call this at least once for each buffer's worth of records. If it returns true, the next
  // event needs a new segment.
  bool SealIfFull();

  void Seal();

  // When the last chunk was sealed.
  int64_t sealed_ns() const { return sealed_ns_; }

 private:
  const Clock& clock_;
  const size_t chunk_bytes_;
  const Deliver deliver_;
  TickScale scale_;
  trace::ChunkEncoder encoder_;
  std::vector<uint32_t> site_indices_;
  int64_t sealed_ns_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_PACKER_H_
