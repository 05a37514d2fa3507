#include "analysis/model/places.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>

#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

using trace::WallState;

// A sum of samples' weights.
struct SampledTime {
  void Add(double weight_ns) {
    ns += weight_ns;
    variance += weight_ns * weight_ns;
  }
  bool Reaches(double least_ns) const {
    return ns > 0 && ns >= least_ns && ns >= kSampleDeviations * std::sqrt(variance);
  }

  double ns = 0;
  double variance = 0;
};

// The time under one line, or under one function.
struct TimeUnder {
  // Recursion puts the same code in a stack several times.
  void Add(size_t sample, size_t stack_depth, double weight_ns) {
    if (last_sample != sample) time.Add(weight_ns);
    last_sample = sample;
    depth = std::max(depth, stack_depth);
  }

  SampledTime time;
  size_t depth = 0;
  std::optional<size_t> last_sample;
};

}  // namespace

std::span<const WallSample> SamplesIn(const JobModel& model, size_t row, Interval time) {
  const std::vector<WallSample>& all = model.worker(row).wall_samples;
  return {std::ranges::upper_bound(all, time.start_ns, {}, &WallSample::time_ns),
          std::ranges::upper_bound(all, std::max(time.start_ns, time.end_ns), {},
                                   &WallSample::time_ns)};
}

Surroundings::Surroundings(const JobModel& model)
    : stacks(model.records->stacks),
      lines(stacks.line_count()),
      functions(stacks.function_count()) {
  std::vector<bool> is_seen(stacks.stack_count());
  std::optional<std::vector<uint32_t>> common;  // The outermost lines that all stacks have.
  std::vector<uint32_t> common_functions;
  const auto function_of = [this](uint32_t line) { return stacks.line(line).function; };
  for (size_t row = 0; row < model.rows.size(); ++row) {
    const std::vector<Step>& steps = model.grid.steps[row];
    for (const WallSample& sample :
         SamplesIn(model, row, {steps.front().start_ns, steps.back().end_ns})) {
      const Stacks::Stack& stack = stacks.stack(sample.stack);
      if (!sample.is_of_steps() || !stack.is_whole || stack.lines.empty()) continue;
      if (is_seen[sample.stack]) continue;
      is_seen[sample.stack] = true;
      if (!common) common = common_functions = stack.lines;
      // A line that is ever the innermost does work of its own.
      const auto outer = std::span(stack.lines).first(stack.lines.size() - 1);
      common->erase(std::ranges::mismatch(*common, outer).in1, common->end());
      common_functions.erase(
          std::ranges::mismatch(common_functions, stack.lines, {}, function_of, function_of).in1,
          common_functions.end());
    }
  }
  for (const uint32_t line : common.value_or(std::vector<uint32_t>())) lines[line] = true;
  for (const uint32_t line : common_functions) {
    functions[function_of(line)] = true;
    if (!stacks.line(line).is_python) lines[line] = true;
  }
}

void PlaceSearch::Add(std::span<const WallSample> samples, double ns) {
  const auto count = static_cast<double>(std::ranges::count_if(samples, &WallSample::is_of_steps));
  if (count == 0) return;
  for (const WallSample& sample : samples) samples_.push_back({sample, ns / count});
}

bool PlaceSearch::Explains(Filter filter, double gap_ns) const {
  SampledTime time;
  for (const auto& [sample, ns] : samples_) {
    if (sample.is_of_steps() && filter(sample)) time.Add(ns);
  }
  return time.Reaches(kHalfOfGap * gap_ns);
}

Place PlaceSearch::Find(double gap_ns) const {
  if (Explains([](const auto& each) { return each.state == WallState::kWantsGil; }, gap_ns)) {
    return FindAwaited(WallState::kHoldsGil, Place::Whose::kGilHolder);
  }
  const Stacks& stacks = surroundings_.stacks;
  if (Explains([&](const auto& each) { return stacks.stack(each.stack).awaits_loader; }, gap_ns)) {
    Place place = FindAwaited(WallState::kLoading, Place::Whose::kLoaderWorker);
    if (!place.empty()) return place;
  }
  return FindAmong([](const WallSample& each) { return each.is_of_steps(); }, gap_ns);
}

// What the usual steps wait for is left out, since it may well be the same place.
Place PlaceSearch::FindAwaited(WallState state, Place::Whose whose) const {
  PlaceSearch awaited(surroundings_);
  std::map<uint32_t, double> by_thread;
  for (const auto& [sample, ns] : samples_) {
    if (sample.state != state || ns <= 0) continue;
    awaited.samples_.push_back({sample, 1});
    by_thread[sample.tid] += 1;
  }
  const auto count = static_cast<double>(awaited.samples_.size());
  Place place = awaited.FindAmong([](const WallSample& /*each*/) { return true; }, count);
  place.whose = whose;
  if (count > 0 && by_thread[KeyOfLargest(by_thread)] > count / 2) {
    place.tid = KeyOfLargest(by_thread);
  }
  return place;
}

// The deepest line or function that has nearly all of the gap, or else half. The user's own code
// comes before a library's.
Place PlaceSearch::FindAmong(Filter filter, double gap_ns) const {
  const Stacks& stacks = surroundings_.stacks;
  std::map<uint32_t, TimeUnder> lines;
  std::map<uint32_t, TimeUnder> functions;
  for (size_t i = 0; i < samples_.size(); ++i) {
    const auto& [sample, ns] = samples_[i];
    if (!filter(sample)) continue;
    const std::vector<uint32_t>& stack = stacks.stack(sample.stack).lines;
    for (size_t depth = 0; depth < stack.size(); ++depth) {
      lines[stack[depth]].Add(i, depth, ns);
      functions[stacks.line(stack[depth]).function].Add(i, depth, ns);
    }
  }
  for (const bool in_library : {false, true}) {
    for (const double share : {kNearlyAllOfGap, kHalfOfGap}) {
      std::optional<std::tuple<size_t, double, uint32_t>> best;
      for (const auto& [id, under] : lines) {
        const Stacks::Line& line = stacks.line(id);
        if (line.is_library != in_library || surroundings_.lines[id]) continue;
        const TimeUnder& function = functions[line.function];
        const bool as_function =
            !surroundings_.functions[line.function] && function.time.Reaches(share * gap_ns);
        const std::tuple candidate(function.depth, under.time.ns, id);
        if ((as_function || under.time.Reaches(share * gap_ns)) && candidate > best) {
          best = candidate;
        }
      }
      if (best) return {stacks.line(std::get<2>(*best)).text};
    }
  }
  return {};
}

}  // namespace profctl::analysis
