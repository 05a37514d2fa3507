#include "trace/stats/durations.h"

#include <utility>

namespace profctl::trace {

int64_t Durations::MiddleOf(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket >> kSplitBits, 1) - 1;
  const uint64_t first = (bucket - (shift << kSplitBits)) << shift;
  return static_cast<int64_t>(first + ((uint64_t{1} << shift) / 2));
}

void Durations::AddSlowly(int64_t ns) {
  exact_.push_back(ns);
  if (count_ <= kMaxExact) return;
  const size_t first = BucketOf(min_ns_);
  if (!buckets_.empty()) buckets_.insert(buckets_.begin(), first_bucket_ - first, 0);
  first_bucket_ = first;
  buckets_.resize(BucketOf(max_ns_) - first + 1);
  for (const int64_t each : std::exchange(exact_, {})) ++buckets_[BucketOf(each) - first];
}

int64_t Durations::PercentileNs(int percent) const {
  if (count_ == 0) return 0;
  const uint64_t rank = std::max<uint64_t>(((count_ * percent) + 99) / 100, 1);
  if (buckets_.empty()) {
    std::vector<int64_t> sorted = exact_;
    std::ranges::nth_element(sorted, sorted.begin() + static_cast<ptrdiff_t>(rank - 1));
    return sorted[rank - 1];
  }
  size_t bucket = 0;
  for (uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
  return std::clamp(MiddleOf(first_bucket_ + bucket), min_ns_, max_ns_);
}

}  // namespace profctl::trace
