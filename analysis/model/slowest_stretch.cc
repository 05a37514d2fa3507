#include "analysis/model/slowest_stretch.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {

std::optional<int64_t> FindStretch(const Records& records, int64_t until_ns) {
  // Later steps may have more records than the first ones.
  constexpr double kShareThatFits = 0.9;
  std::vector<uint64_t> ended(records.pace.size());  // By the end of each bucket.
  std::partial_sum(records.pace.begin(), records.pace.end(), ended.begin());
  const size_t full = std::min<size_t>(until_ns / records.bucket_ns(), ended.size() - 1);
  const auto count = static_cast<uint64_t>(kShareThatFits * static_cast<double>(ended[full]));
  if (count == 0) return std::nullopt;

  int64_t first_length = 0;
  int64_t best_length = 0;
  int64_t best = 0;
  for (int64_t from = 0; from < std::ssize(ended); ++from) {
    const auto to = std::ranges::lower_bound(ended, ended[from] + count);
    if (to == ended.end()) break;
    if (records.pace[from] == 0) continue;
    const int64_t length = to - ended.begin() - from;
    if (first_length == 0) first_length = length;
    if (length < best_length && !records.info.snapshot) continue;
    best_length = length;
    best = from;
  }
  if (!records.info.snapshot && Ratio(best_length, first_length) < 1 + kSlowerStretch) {
    return std::nullopt;
  }
  return best * records.bucket_ns();
}

}  // namespace profctl::analysis
