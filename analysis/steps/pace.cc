#include "analysis/steps/pace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

// The split with the most evidence, or 0.
size_t FindChange(std::span<const double> steps_ns) {
  const double noise_ns = NoiseOf(steps_ns);
  const double all_ns = std::reduce(steps_ns.begin(), steps_ns.end());
  double before_ns = 0;
  std::pair<double, size_t> best(kChangeDeviations * noise_ns, 0);
  for (size_t split = 1; split + kStepsAfterChange <= steps_ns.size(); ++split) {
    before_ns += steps_ns[split - 1];
    const auto before = static_cast<double>(split);
    const auto after = static_cast<double>(steps_ns.size() - split);
    const auto [low_ns, high_ns] = std::minmax({before_ns / before, (all_ns - before_ns) / after});
    if (high_ns - low_ns < kLeastChange * low_ns) continue;
    best = std::max(best, {(high_ns - low_ns) / std::sqrt((1 / before) + (1 / after)), split});
  }
  return best.second;
}

struct LongStep {
  double index;
  double number;
  double start_ns;
  double slack_ns;  // How much later it may have begun.
};

bool FollowsBy(const LongStep& first, const LongStep& second, const LongStep& third) {
  if (second.index - first.index == third.index - second.index) return true;
  const double period_ns = third.start_ns - second.start_ns;
  const double slack_ns = first.slack_ns + (2 * second.slack_ns);
  return slack_ns <= kRoutineJitter * period_ns &&
         std::abs(second.start_ns - first.start_ns - period_ns) <= kRoutineJitter * period_ns;
}

}  // namespace

std::vector<double> WithoutSpikes(std::span<const int64_t> steps_ns) {
  // A step counts as no longer than the third longest of so many around it.
  constexpr size_t kAround = 9;
  constexpr size_t kThird = 2;
  std::vector<double> cut(steps_ns.begin(), steps_ns.end());
  for (size_t i = 0; steps_ns.size() >= kAround && i < cut.size(); ++i) {
    const size_t first = std::min(i - std::min(i, kAround / 2), cut.size() - kAround);
    std::array<int64_t, kAround> around{};
    std::ranges::partial_sort_copy(steps_ns.subspan(first, kAround), around, std::greater());
    cut[i] = std::min(cut[i], static_cast<double>(around[kThird]));
  }
  return cut;
}

double NoiseOf(std::span<const double> values) {
  double squares = 0;
  for (size_t i = 1; i < values.size(); ++i) squares += std::pow(values[i] - values[i - 1], 2);
  return std::sqrt(squares / (2 * std::max(static_cast<double>(values.size()) - 1, 1.0)));
}

size_t FindLastChange(std::span<const int64_t> steps_ns) {
  const std::vector<double> cut = WithoutSpikes(steps_ns);
  size_t first = 0;
  while (const size_t change = FindChange(std::span(cut).subspan(first))) first += change;
  return first;
}

size_t FindOnset(const trace::StepHistory& history, int64_t trace::StepRun::* part, double now_ns,
                 double excess_ns, double most_ns) {
  // So many slow steps' worth of usual ones part this fault from any earlier one.
  constexpr double kStepsBetweenFaults = 8;
  double sum_ns = 0;
  std::pair<double, size_t> best(0, history.size() - 1);
  for (size_t i = history.size(); i-- > 0;) {
    const auto steps = static_cast<double>(history[i].steps);
    const double above_ns =
        (static_cast<double>(history[i].*part) / steps) - (now_ns - (excess_ns / 2));
    sum_ns += steps * std::clamp(above_ns, -most_ns, most_ns);
    if (sum_ns > best.first) best = {sum_ns, i};
    if (best.first - sum_ns > kStepsBetweenFaults * most_ns) break;
  }
  return best.second;
}

std::optional<double> PastStepNs(const trace::StepHistory& history, int64_t until_ns,
                                 bool with_recorded) {
  std::vector<std::pair<double, int64_t>> blocks;  // Their mean steps, and how many.
  int64_t all = 0;
  trace::StepRun block;
  for (const trace::StepRun& run : history) {
    if (run.start_ns + run.ns > until_ns) break;
    if (run.recorded_steps > 0 && !with_recorded) continue;
    Merge(run, block);
    if (block.steps < kStepsInPastBlock) continue;
    blocks.emplace_back(Ratio(block.ns - block.longest_ns, block.steps - 1), block.steps);
    all += std::exchange(block, {}).steps;
  }
  std::ranges::sort(blocks);
  int64_t left = Scale(all, kPastQuantile);
  for (const auto& [step_ns, steps] : blocks) {
    left -= steps;
    if (left <= 0) return step_ns;
  }
  return std::nullopt;
}

bool IsPeriodic(const trace::StepHistory& history, const trace::StepRun& step, int64_t usual_ns,
                bool is_over) {
  // Among many long steps, some three are evenly spaced by chance. So only the last few count.
  constexpr size_t kMaxEarlier = 4;
  const auto excess_ns = static_cast<double>(step.ns - usual_ns);
  // Numbers may restart with each epoch, so steps are counted.
  double count = 0;
  double index = 0;
  for (const trace::StepRun& run : history) {
    count += static_cast<double>(run.steps);
    if (run.start_ns + (run.ns / 2) < step.start_ns) index = count;
  }
  const LongStep now{index, static_cast<double>(step.number), static_cast<double>(step.start_ns),
                     0};
  std::vector<LongStep> earlier;  // The latest first.
  for (const trace::StepRun& run : std::views::reverse(history)) {
    const auto ns = static_cast<double>(run.longest_ns - usual_ns);
    const auto number = static_cast<double>(run.longest_number);
    const auto steps = static_cast<double>(run.steps);
    count -= steps;
    const double at =
        count + std::clamp(number - static_cast<double>(run.number), 0.0, std::max(steps - 1, 0.0));
    if (at + kLeastRoutinePeriod > now.index || kRoutineSpread * ns < excess_ns ||
        (is_over && ns > kRoutineSpread * excess_ns) || earlier.size() == kMaxEarlier) {
      continue;
    }
    earlier.push_back({at, number, static_cast<double>(run.start_ns),
                       static_cast<double>(run.ns - run.longest_ns)});
  }
  for (size_t second = 0; second < earlier.size(); ++second) {
    // Jobs do such things in the steps whose number, from 0 or from 1, is a multiple of the period,
    // or at the same step of each epoch.
    const double number = earlier[second].number;
    if (std::abs(now.number - (2 * number)) <= 1 || now.number == number) return true;
    for (size_t first = second + 1; first < earlier.size(); ++first) {
      if (FollowsBy(earlier[first], earlier[second], now)) return true;
    }
  }
  return false;
}

}  // namespace profctl::analysis
