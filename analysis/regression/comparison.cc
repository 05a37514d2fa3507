#include "analysis/regression/comparison.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"

namespace profctl::analysis {
namespace {

constexpr size_t kMaxCulprits = 5;
// Shares of the time to explain: what a span must have to be named, and what it must have if its
// own change is within noise.
constexpr double kSmallShare = 0.1;
constexpr double kLargeShare = 0.25;
// This is a share of a step.
constexpr double kNotableGap = 0.01;

Estimate OverSteps(const Run& run, const std::vector<double>& batches) {
  Estimate estimate = EstimateMean(batches, run.batch_steps);
  if (run.steps < kMinSteps) estimate.batches = 0;
  return estimate;
}

const Run::Op& OpOf(const Run& run, std::string_view name) {
  static const Run::Op& absent = *new Run::Op;
  const auto found = run.ops.find(name);
  return found == run.ops.end() ? absent : found->second;
}

class Runs {
 public:
  Runs(std::span<const Run> baselines, const Run& run) : baselines_(baselines), run_(run) {}

  Change Compare(absl::FunctionRef<Estimate(const Run&)> estimate) const {
    std::vector<Estimate> bases;
    for (const Run& baseline : baselines_) bases.push_back(estimate(baseline));
    return CompareMeans(bases, estimate(run_));
  }

  double Growth(absl::FunctionRef<double(const Run&)> value) const {
    return Compare([value](const Run& run) { return Estimate{value(run)}; }).difference();
  }

  bool Any(absl::FunctionRef<bool(const Run&)> test) const {
    return test(run_) || std::ranges::any_of(baselines_, test);
  }

 private:
  std::span<const Run> baselines_;
  const Run& run_;
};

Change CompareOp(const Runs& runs, std::string_view name) {
  // A small op has no batches. Beside a run in which it is large, its noise matters little.
  const bool has_batches =
      runs.Any([name](const Run& run) { return !OpOf(run, name).batch_self_ns.empty(); });
  return runs.Compare([&](const Run& run) {
    const Run::Op& op = OpOf(run, name);
    if (!op.batch_self_ns.empty()) return OverSteps(run, op.batch_self_ns);
    return Estimate{op.self_ns, 0, has_batches && run.steps >= kMinSteps ? size_t{1} : 0};
  });
}

// How much longer the workers are in collectives than the slowest of them is.
double WaitForSlowest(const Run& run) {
  double wait_ns = 0;
  for (const auto& [name, op] : run.ops) {
    if (op.collective) wait_ns += op.self_ns - op.slowest_self_ns;
  }
  return wait_ns;
}

double SlowestInCollectives(const Run& run) {
  double collective_ns = 0;
  for (const auto& [name, op] : run.ops) {
    if (op.collective) collective_ns += op.slowest_self_ns;
  }
  return collective_ns;
}

// Where collectives are on a track of their own, a wait is counted twice: there, and in the span
// in which the thread waits. That is the one which grew as the time in collectives did.
const OpChange* FindWaitingSpan(const Comparison& comparison, double collective_ns) {
  double twice_ns = -comparison.judged_ns.difference();
  const OpChange* closest = nullptr;
  double distance_ns = collective_ns / 2;
  for (const OpChange& op : comparison.ops) {
    twice_ns += op.self_ns.difference();
    const double off_ns = std::abs(op.self_ns.difference() - collective_ns);
    if (op.collective || off_ns >= distance_ns) continue;
    closest = &op;
    distance_ns = off_ns;
  }
  return twice_ns >= collective_ns / 2 ? closest : nullptr;
}

std::vector<Culprit> Largest(std::vector<Culprit> culprits) {
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::change_ns);
  culprits.resize(std::min(culprits.size(), kMaxCulprits));
  return culprits;
}

// Where ranks take turns at being slow, every one of them waits, and a span's mean time need not
// change at all. Only the findings show which span it is. Returns none unless they explain most of
// the change.
std::vector<Culprit> FindRotatingCulprits(const Runs& runs, const Run& run, double slower_ns) {
  std::vector<Culprit> culprits;
  double explained_ns = 0;
  for (const auto& entry : run.rotating_cost_ns) {
    const double change_ns = runs.Growth([&entry](const Run& r) {
      const auto found = r.rotating_cost_ns.find(entry.first);
      return found == r.rotating_cost_ns.end() ? 0 : found->second;
    });
    if (change_ns < kSmallShare * slower_ns) continue;
    culprits.push_back({entry.first, "", change_ns});
    explained_ns += change_ns;
  }
  if (explained_ns < slower_ns / 2) return {};
  return Largest(std::move(culprits));
}

// When one rank gets slower, the mean over all ranks hides its spans, and shows those in which the
// others wait for it. Then only that rank's spans count.
std::vector<Culprit> FindCulprits(const Runs& runs, const Run& run, const Comparison& comparison) {
  const double slower_ns = comparison.judged_ns.difference();
  const auto workers = static_cast<double>(std::max<int64_t>(run.workers, 1));
  const double uneven_ns = std::max(runs.Growth(WaitForSlowest),
                                    runs.Growth([](const Run& r) { return r.straggler_cost_ns; }));
  const bool uneven = run.workers > 1 && uneven_ns >= kLargeShare * slower_ns;
  const double transfer_ns = runs.Growth([](const Run& r) { return r.transfer_ns; });
  const double waiting_ns = runs.Growth([](const Run& r) { return r.waiting_ns; });
  const double collective_ns = waiting_ns + transfer_ns;
  const OpChange* waiting_span = FindWaitingSpan(comparison, collective_ns);

  const auto find = [&](bool on_slowest, double to_explain_ns) {
    std::vector<Culprit> culprits;
    for (const OpChange& op : comparison.ops) {
      double change_ns = op.self_ns.difference();
      if (on_slowest) {
        // The baseline's slowest may have had other work, so all ranks' sum must have grown too.
        const double most_ns = op.self_ns.interval ? op.self_ns.interval->high : change_ns;
        change_ns =
            std::min(most_ns * workers,
                     runs.Growth([&](const Run& r) { return OpOf(r, op.name).slowest_self_ns; }));
      }
      if (&op == waiting_span) {
        change_ns -= on_slowest ? std::max(runs.Growth(SlowestInCollectives), 0.0) : collective_ns;
      }
      if (op.collective) {
        if (transfer_ns < kLargeShare * slower_ns) continue;
        change_ns = std::min(change_ns, transfer_ns);
      }
      const double share = op.self_ns.beyond_noise() ? kSmallShare : kLargeShare;
      if (change_ns < share * to_explain_ns) continue;
      culprits.push_back({op.name, on_slowest && !op.collective ? run.slowest : "", change_ns});
    }
    return Largest(std::move(culprits));
  };
  if (auto culprits = FindRotatingCulprits(runs, run, slower_ns); !culprits.empty())
    return culprits;
  if (uneven) {
    if (std::vector<Culprit> culprits = find(true, slower_ns); !culprits.empty()) return culprits;
  }
  return find(false, std::clamp(slower_ns - waiting_ns, slower_ns / workers, slower_ns));
}

}  // namespace

Comparison Compare(std::span<const Run> baselines, const Run& run) {
  const Runs runs(baselines, run);
  Comparison comparison{
      .step_ns = runs.Compare([](const Run& r) { return OverSteps(r, r.batch_step_ns); }),
      .between_ns = runs.Compare([](const Run& r) { return OverSteps(r, r.batch_between_ns); })};
  comparison.judges_gap =
      comparison.between_ns.beyond_noise() &&
      comparison.between_ns.difference() > kNotableGap * comparison.step_ns.base;
  comparison.judged_ns = runs.Compare([&comparison](const Run& r) {
    std::vector<double> batches = r.batch_step_ns;
    for (size_t i = 0;
         comparison.judges_gap && i < std::min(batches.size(), r.batch_between_ns.size()); ++i) {
      batches[i] += r.batch_between_ns[i];
    }
    return OverSteps(r, batches);
  });
  if (!runs.Any([](const Run& r) { return !r.memory_bytes; })) {
    // A run has one peak, so only several baselines show its noise.
    const size_t batches = baselines.size() > 1 ? 1 : 0;
    comparison.memory_bytes = runs.Compare([batches](const Run& r) {
      return Estimate{r.memory_bytes.value_or(Run::Peak()).value, 0, batches};
    });
  }

  std::map<std::string_view, bool> is_collective;
  for (const auto& [name, op] : run.ops) is_collective[name] |= op.collective;
  for (const Run& baseline : baselines) {
    for (const auto& [name, op] : baseline.ops) is_collective[name] |= op.collective;
  }
  for (const auto& [name, collective] : is_collective) {
    comparison.ops.push_back({std::string(name), collective, CompareOp(runs, name)});
  }
  std::ranges::stable_sort(comparison.ops, std::greater(),
                           [](const OpChange& op) { return std::abs(op.self_ns.difference()); });
  if (comparison.judged_ns.beyond_noise() && comparison.judged_ns.difference() > 0) {
    comparison.culprits = FindCulprits(runs, run, comparison);
  }
  return comparison;
}

}  // namespace profctl::analysis
