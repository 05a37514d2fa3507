#include "analysis/advice/observer_effect.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

// A stall does not move it, and unlike a median it is steady where long and short steps alternate.
double InterquartileMean(std::vector<int64_t> values) {
  std::ranges::sort(values);
  const size_t trimmed = values.size() / 4;
  const auto middle = std::span(values).subspan(trimmed, values.size() - (2 * trimmed));
  return std::accumulate(middle.begin(), middle.end(), 0.0) / static_cast<double>(middle.size());
}

}  // namespace

std::optional<double> MeasureObserverEffect(const JobModel& model) {
  // A snapshot's recent steps are its own.
  if (model.info().looks_back() || model.grid.columns() < kEnoughSteps) return std::nullopt;
  std::vector<double> effects;
  for (size_t row = 0; row < model.rows.size(); ++row) {
    const std::vector<int64_t>& before_ns =
        model.info().workers[model.grid.workers[row]].recent_step_ns;
    if (before_ns.size() < kEnoughSteps) continue;
    const std::vector<Step>& steps = model.grid.steps[row];
    std::vector<int64_t> during_ns;
    for (size_t i = 1; i < steps.size(); ++i) {
      during_ns.push_back(steps[i].start_ns - steps[i - 1].start_ns);
    }
    const double usual_ns = InterquartileMean(before_ns);
    if (usual_ns > 0) effects.push_back(InterquartileMean(std::move(during_ns)) / usual_ns);
  }
  if (effects.empty()) return std::nullopt;
  std::ranges::sort(effects);
  return effects[effects.size() / 2];
}

}  // namespace profctl::analysis
