#include "analysis/summary/covered_time.h"

#include <algorithm>

namespace profctl::analysis {

void CoveredTime::Add(int64_t start_ns, int64_t end_ns) {
  is_exact_ &= start_ns >= settled_until_ns_;
  if (end_ns <= settled_until_ns_) return;
  stretches_.emplace_back(std::max(start_ns, settled_until_ns_), end_ns);
  if (stretches_.size() < window_) return;
  Merge();
  if (stretches_.size() <= window_ / 2) return;
  const auto kept = stretches_.end() - static_cast<ptrdiff_t>(window_ / 2);
  for (auto old = stretches_.begin(); old != kept; ++old) {
    settled_ns_ += old->second - old->first;
    settled_until_ns_ = old->second;
  }
  stretches_.erase(stretches_.begin(), kept);
}

int64_t CoveredTime::TotalNs() {
  Merge();
  int64_t ns = settled_ns_;
  for (const auto& [start_ns, end_ns] : stretches_) ns += end_ns - start_ns;
  return ns;
}

void CoveredTime::Merge() {
  std::ranges::sort(stretches_);
  size_t count = 0;
  for (const auto& stretch : stretches_) {
    if (count > 0 && stretch.first <= stretches_[count - 1].second) {
      stretches_[count - 1].second = std::max(stretches_[count - 1].second, stretch.second);
    } else {
      stretches_[count++] = stretch;
    }
  }
  stretches_.resize(count);
}

}  // namespace profctl::analysis
