// The count, total, extremes and percentiles of many durations, in bounded memory.
// Not thread-safe.

#ifndef PROFCTL_TRACE_STATS_DURATIONS_H_
#define PROFCTL_TRACE_STATS_DURATIONS_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace profctl::trace {

// Adds two durations or sizes, and saturates where that would overflow.
inline int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) [[likely]] {
    return sum;
  }
  return b > 0 ? std::numeric_limits<int64_t>::max() : std::numeric_limits<int64_t>::min();
}

inline uint64_t SaturatingAddCounts(uint64_t a, uint64_t b) { return a + std::min(b, ~a); }

class Durations {
 public:
  // `ns` is not negative.
  void Add(int64_t ns) {
    ++count_;
    total_ns_ = SaturatingAdd(total_ns_, ns);
    min_ns_ = std::min(min_ns_, ns);
    max_ns_ = std::max(max_ns_, ns);
    if (const size_t bucket = BucketOf(ns) - first_bucket_; bucket < buckets_.size()) [[likely]] {
      ++buckets_[bucket];
    } else {
      AddSlowly(ns);
    }
  }

  uint64_t count() const { return count_; }
  int64_t total_ns() const { return total_ns_; }
  // These and the percentiles are 0 where there is no duration.
  int64_t mean_ns() const { return count_ > 0 ? total_ns_ / static_cast<int64_t>(count_) : 0; }
  int64_t min_ns() const { return count_ > 0 ? min_ns_ : 0; }
  int64_t max_ns() const { return max_ns_; }

  // The smallest duration that `percent` of them do not exceed. Exact for up to kMaxExact
  // durations, and within 0.4% for more.
  int64_t PercentileNs(int percent) const;

  static constexpr size_t kMaxExact = 1024;

 private:
  // Each power of two is split into 2^kSplitBits buckets.
  static constexpr int kSplitBits = 7;

  static size_t BucketOf(int64_t ns) {
    const auto value = static_cast<uint64_t>(ns);
    const int shift = std::bit_width(value | (1U << kSplitBits)) - 1 - kSplitBits;
    return (static_cast<size_t>(shift) << kSplitBits) + (value >> shift);
  }
  static int64_t MiddleOf(size_t bucket);
  void AddSlowly(int64_t ns);

  uint64_t count_ = 0;
  int64_t total_ns_ = 0;
  int64_t min_ns_ = std::numeric_limits<int64_t>::max();
  int64_t max_ns_ = 0;
  std::vector<int64_t> exact_;  // Holds every duration, until there are too many.
  size_t first_bucket_ = 0;
  // Replaces exact_, and spans the smallest duration's bucket to the largest's.
  std::vector<uint64_t> buckets_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_DURATIONS_H_
