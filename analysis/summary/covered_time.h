// The time that at least one of many stretches covers, in bounded memory. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_COVERED_TIME_H_
#define PROFCTL_ANALYSIS_SUMMARY_COVERED_TIME_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace profctl::analysis {

class CoveredTime {
 public:
  // Stretches may come out of order by half of `window`.
  explicit CoveredTime(size_t window) : window_(window) {}

  void Add(int64_t start_ns, int64_t end_ns);

  int64_t TotalNs();
  // If this is false, a stretch came too late, and the total is a lower bound.
  bool is_exact() const { return is_exact_; }

 private:
  void Merge();

  size_t window_;
  std::vector<std::pair<int64_t, int64_t>> stretches_;
  int64_t settled_until_ns_ = 0;
  int64_t settled_ns_ = 0;
  bool is_exact_ = true;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_COVERED_TIME_H_
