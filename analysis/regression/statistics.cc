#include "analysis/regression/statistics.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numbers>
#include <numeric>
#include <vector>

namespace profctl::analysis {
namespace {

// Batches are few and long, so that neighbours have little in common.
constexpr size_t kBatches = 8;
constexpr size_t kMinBatches = 3;
// So few batches cannot show more than this.
constexpr double kMaxCorrelation = 0.5;
// The spread of a few baselines is floored by the noise within them, which makes it surer than
// their number alone would. Without this, two baselines could show nothing.
constexpr double kExtraFreedom = 2;
// This lets a run pass a limit of zero.
constexpr double kMinMargin = 0.01;
// A run's level is its median in each of this many parts. A median needs three batches to ignore
// a stall in one.
constexpr size_t kLevels = 4;
constexpr size_t kMinBatchesInLevel = 3;
// The 99.5th percentile of the normal distribution.
constexpr double kNormalPercentile = 2.576;

double Square(double value) { return value * value; }

double MedianOf(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

// The 99.5th percentile of Student's t, rounded towards fewer degrees of freedom.
double StudentT(double freedom) {
  constexpr double kPercentiles[] = {63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499,
                                     3.355,  3.250, 3.169, 3.106, 3.055, 3.012, 2.977,
                                     2.947,  2.921, 2.898, 2.878, 2.861, 2.845};
  const double row = std::clamp<double>(freedom + 1e-9, 1, std::size(kPercentiles));
  return kPercentiles[static_cast<size_t>(row) - 1];
}

// A sum of variances, with Welch and Satterthwaite's degrees of freedom.
class Variance {
 public:
  void Add(double variance, double freedom) {
    sum_ += variance;
    squares_ += Square(variance) / freedom;
  }

  double HalfWidth() const {
    return squares_ > 0 ? StudentT(Square(sum_) / squares_) * std::sqrt(sum_) : 0;
  }

 private:
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace

Estimate EstimateMean(std::span<const double> means, std::span<const double> steps) {
  const double all_steps = std::accumulate(steps.begin(), steps.end(), 0.0);
  if (all_steps <= 0) return {};
  const double mean =
      std::inner_product(means.begin(), means.end(), steps.begin(), 0.0) / all_steps;

  // What each longer batch adds to the mean's error. They have about the same number of steps.
  std::vector<double> errors;
  double before = 0;
  double last_batch = -1;
  for (size_t i = 0; i < means.size(); ++i) {
    const double batch = std::floor((before + (steps[i] / 2)) / all_steps * kBatches);
    if (batch != last_batch) errors.push_back(0);
    errors.back() += (means[i] - mean) * steps[i] / all_steps;
    last_batch = batch;
    before += steps[i];
  }
  if (errors.size() < kMinBatches) return {mean};

  const auto count = static_cast<double>(errors.size());
  const double squares = std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0);
  if (squares == 0) return {mean, 0, errors.size()};
  const double lagged = std::inner_product(errors.begin() + 1, errors.end(), errors.begin(), 0.0);
  // Taking out the mean lowers the correlation by 1 / count.
  const double correlation = std::clamp((lagged / squares) + (1 / count), 0.0, kMaxCorrelation);
  return {mean, squares * count / (count - 1) * (1 + correlation) / (1 - correlation),
          errors.size()};
}

Change CompareMeans(std::span<const Estimate> baselines, const Estimate& run) {
  const auto count = static_cast<double>(baselines.size());
  Change change{.now = run.mean};
  for (const Estimate& baseline : baselines) change.base += baseline.mean;
  change.base /= count;
  const auto known = [](const Estimate& estimate) { return estimate.batches > 0; };
  if (!known(run) || !std::ranges::all_of(baselines, known)) return change;

  const auto freedom = [](const Estimate& estimate) {
    return std::max(static_cast<double>(estimate.batches) - 1, 1.0);
  };
  Variance within;
  within.Add(run.variance, freedom(run));
  for (const Estimate& baseline : baselines) {
    within.Add(baseline.variance / Square(count), freedom(baseline));
  }
  double half_width = within.HalfWidth();

  if (baselines.size() > 1) {
    // Predicts where one more run like the baselines would fall. The new run may be noisier than
    // they are.
    double spread = 0;
    double usual_noise = 0;
    for (const Estimate& baseline : baselines) {
      spread += Square(baseline.mean - change.base) / (count - 1);
      usual_noise += baseline.variance / count;
    }
    Variance between;
    between.Add(spread * (1 + (1 / count)), count - 1 + kExtraFreedom);
    between.Add(std::max(run.variance - usual_noise, 0.0), freedom(run));
    half_width = std::max(half_width, between.HalfWidth());
  }
  change.interval = {change.difference() - half_width, change.difference() + half_width};
  return change;
}

double LevelVariance(std::span<const double> means) {
  const size_t size = means.size() / kLevels;
  if (size < kMinBatchesInLevel) return 0;
  std::vector<double> levels;
  double batch_variance = 0;  // From the differences of neighbours, which drift hardly affects.
  for (size_t level = 0; level < kLevels; ++level) {
    const auto part = means.subspan(level * means.size() / kLevels, size);
    levels.push_back(MedianOf(part));
    for (size_t i = 1; i < size; ++i) {
      batch_variance +=
          Square(part[i] - part[i - 1]) / static_cast<double>(2 * kLevels * (size - 1));
    }
  }
  const double mean = std::reduce(levels.begin(), levels.end()) / kLevels;
  double variance = 0;
  for (const double level : levels) variance += Square(level - mean) / (kLevels - 1);
  // The median of n normal values has pi / 2 times the variance of their mean.
  const double sampling = std::numbers::pi / 2 * batch_variance / static_cast<double>(size);
  return std::max(variance - sampling, 0.0);
}

Change Widen(Change change, double variance) {
  if (!change.interval || variance == 0) return change;
  const double half_width = std::hypot(change.interval->high - change.difference(),
                                       kNormalPercentile * std::sqrt(variance));
  change.interval = {change.difference() - half_width, change.difference() + half_width};
  return change;
}

Outcome JudgeChange(const Change& change, double limit) {
  if (!change.interval || change.base <= 0) return Outcome::kUnmeasured;
  if (change.difference() > limit * change.base && change.interval->low > 0)
    return Outcome::kFailed;
  const double tolerated = (limit + std::max(limit, kMinMargin)) * change.base;
  return change.interval->high <= tolerated ? Outcome::kPassed : Outcome::kInconclusive;
}

}  // namespace profctl::analysis
