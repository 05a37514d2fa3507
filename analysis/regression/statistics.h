// How much a mean changed between runs, and how sure that is. docs/guides/ci.md gives the method.

#ifndef PROFCTL_ANALYSIS_REGRESSION_STATISTICS_H_
#define PROFCTL_ANALYSIS_REGRESSION_STATISTICS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace profctl::analysis {

// A run with fewer steps gives no interval.
inline constexpr int64_t kMinSteps = 10;

// One run's mean.
struct Estimate {
  double mean = 0;
  double variance = 0;  // Of the mean.
  // How many batches show the variance. With 0 it is unknown.
  size_t batches = 0;
};

// Estimates a mean from the means of consecutive batches, and the number of steps in each.
Estimate EstimateMean(std::span<const double> means, std::span<const double> steps);

struct Change {
  struct Interval {
    double low = 0;
    double high = 0;
  };

  double base = 0;
  double now = 0;
  std::optional<Interval> interval;  // For the difference, at 99%.

  double difference() const { return now - base; }
  bool beyond_noise() const { return interval && (interval->low > 0 || interval->high < 0); }
};

// There is at least one baseline. Several count alike, and their spread widens the interval.
Change CompareMeans(std::span<const Estimate> baselines, const Estimate& run);

// The variance of the level that consecutive batch means drift around, without their own noise and
// short stalls. It is 0 if there are too few batches to tell.
double LevelVariance(std::span<const double> means);

// Adds an independent error to the interval, at the same confidence.
Change Widen(Change change, double variance);

// From the best to the worst.
enum class Outcome : uint8_t {
  kPassed,
  kInconclusive,  // It was measured, but not well enough.
  kUnmeasured,    // The files lack the data to measure it.
  kFailed,
};

// `limit` is a fraction of the base. It fails if it is over the limit and beyond noise, and passes
// if the interval rules out twice the limit.
Outcome JudgeChange(const Change& change, double limit);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_REGRESSION_STATISTICS_H_
