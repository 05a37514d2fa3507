// Statistics that a few wild values do not move. None takes an empty list.

#ifndef PROFCTL_ANALYSIS_QUANTILES_H_
#define PROFCTL_ANALYSIS_QUANTILES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace profctl::analysis {

// The value that has `share` of the others below it, rounded down.
inline int64_t Quantile(std::vector<int64_t> values, double share) {
  const auto at =
      values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

// It is one of the quick ones also where half are slow.
inline int64_t LowerMedian(std::vector<int64_t> values) { return Quantile(std::move(values), 0.5); }

inline int64_t Median(std::vector<int64_t> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] / 2) + (values[values.size() / 2] / 2);
}

// The first of those with the largest value.
template <typename Key, typename Value>
Key KeyOfLargest(const std::map<Key, Value>& values) {
  return std::ranges::max_element(values, {}, &std::pair<const Key, Value>::second)->first;
}

inline int64_t Scale(int64_t ns, double factor) {
  return static_cast<int64_t>(static_cast<double>(ns) * factor);
}

inline double Ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_QUANTILES_H_
