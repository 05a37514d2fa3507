// A set of times, as sorted intervals that do not overlap.
//
//   const Intervals busy({{0, 10}, {5, 20}, {30, 40}});
//   busy.Within(15, 35);  // 10

#ifndef PROFCTL_ANALYSIS_MODEL_INTERVALS_H_
#define PROFCTL_ANALYSIS_MODEL_INTERVALS_H_

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <vector>

namespace profctl::analysis {

struct Interval {
  int64_t duration_ns() const { return end_ns - start_ns; }
  bool operator==(const Interval&) const = default;

  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

class Intervals {
 public:
  Intervals() = default;
  // The union of `parts`, which may come in any order.
  explicit Intervals(std::vector<Interval> parts) {
    std::ranges::sort(parts, {}, &Interval::start_ns);
    for (const auto& [start_ns, end_ns] : parts) {
      if (end_ns <= start_ns) continue;
      if (runs_.empty() || start_ns > runs_.back().end_ns) {
        const int64_t before_ns = runs_.empty() ? 0 : runs_.back().Until(start_ns);
        runs_.push_back({start_ns, end_ns, before_ns});
      }
      runs_.back().end_ns = std::max(runs_.back().end_ns, end_ns);
    }
  }

  // How much of the time between the two moments is in the set.
  int64_t Within(int64_t from_ns, int64_t to_ns) const { return Until(to_ns) - Until(from_ns); }

 private:
  struct Run {
    int64_t Until(int64_t ns) const { return before_ns + (std::min(ns, end_ns) - start_ns); }

    int64_t start_ns;
    int64_t end_ns;
    int64_t before_ns;  // The length of the runs before it.
  };

  int64_t Until(int64_t ns) const {
    const auto after = std::ranges::lower_bound(runs_, ns, {}, &Run::start_ns);
    return after == runs_.begin() ? 0 : std::prev(after)->Until(ns);
  }

  std::vector<Run> runs_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_INTERVALS_H_
