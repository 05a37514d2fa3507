// Limits on what a reader accepts of one file and of one worker, so that a worker which sends
// garbage, or a little that unpacks to a lot, costs the others nothing. docs/reference/limits.md
// lists the limits.

#ifndef PROFCTL_TRACE_MODEL_LIMITS_H_
#define PROFCTL_TRACE_MODEL_LIMITS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace profctl::trace {

// Clock readings stay within this distance of zero (73 years), so sums of a few cannot overflow.
inline constexpr int64_t kMaxTimeNs = int64_t{1} << 61;
constexpr bool IsValidTime(int64_t ns) { return ns > -kMaxTimeNs && ns < kMaxTimeNs; }

inline constexpr uint32_t kMaxPayloadBytes = 4 << 20;
inline constexpr size_t kMaxFileWorkers = 1 << 17;

// What a decoder keeps of the spans that are open, and what it copies of them for one chunk.
inline constexpr size_t kMaxOpenSpanBytes = 32 << 20;
inline constexpr size_t kMaxCopiedBytes = 64 << 20;

// The work of decoding a chunk is counted in bytes, and called its weight. An op weighs this much,
// which covers names up to that length.
inline constexpr uint64_t kOpWeight = 128;

// Limits the total weight of one worker's chunks. The times of real events are noise that takes a
// quarter of a byte a span or more, and the ratio allows for a sixteenth.
class DecodeBudget {
 public:
  static constexpr uint64_t kRatio = 4096;

  explicit DecodeBudget(size_t workers) : left_(std::max(kSharedBytes / workers, kLeastBytes)) {}

  void Earn(size_t stored_bytes) { left_ += kRatio * stored_bytes; }

  // Returns false if less than `weight` is left.
  bool Spend(uint64_t weight) {
    if (weight > left_) return false;
    left_ -= weight;
    return true;
  }

 private:
  static constexpr uint64_t kSharedBytes = uint64_t{4} << 30;
  static constexpr uint64_t kLeastBytes = 64 << 20;

  uint64_t left_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_LIMITS_H_
