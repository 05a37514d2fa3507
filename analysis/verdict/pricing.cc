#include "analysis/verdict/pricing.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/verdict/quantiles.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

// What each costs when all the others are fixed.
std::vector<int64_t> CostsAlone(const Schedule& schedule, const std::vector<Suspect>& suspects,
                                bool of_lasting) {
  Schedule::Work work = schedule.work();
  for (const Suspect& suspect : suspects) suspect.ApplyFix(work);
  const int64_t all_ns = schedule.GainNs(work);
  std::vector<int64_t> costs_ns;
  for (const Suspect& suspect : suspects) {
    if (suspect.is_lasting && !of_lasting) {
      costs_ns.push_back(trace::SaturatingAdd(all_ns, all_ns));
      continue;
    }
    for (const Suspect::Cut& cut : suspect.cuts) work[cut.node] += cut.ns;
    costs_ns.push_back(all_ns - schedule.GainNs(work));
    suspect.ApplyFix(work);
  }
  return costs_ns;
}

// The share of a step that it must cost.
double LeastCost(const Schedule& schedule, const Suspect& suspect) {
  if (suspect.is_sought) return 0;
  if (suspect.is_lasting) return kMinCost;
  // Any busy machine takes a CPU away now and then.
  if (suspect.finding.cause == Cause::kPreempted &&
      suspect.finding.kind == FindingKind::kRotatingStraggler)
    return 0.25;
  const bool is_long = std::ranges::any_of(suspect.examples, [&](const Suspect::Example& example) {
    return example.excess_ns / 5 >= schedule.mean_step_ns();
  });
  return is_long ? 0.01 : kMinCost;
}

double CutNs(const Suspect& suspect) {
  double ns = 0;
  for (const Suspect::Cut& cut : suspect.cuts) ns += static_cast<double>(cut.ns);
  return ns;
}

std::vector<Suspect> Merge(std::vector<Suspect> suspects) {
  const auto story = [](const Suspect& each) {
    return std::tie(each.finding.kind, each.finding.where, each.finding.cause, each.is_sought);
  };
  std::vector<Suspect> merged;
  for (Suspect& suspect : suspects) {
    const auto same = std::ranges::find(merged, story(suspect), story);
    if (same == merged.end()) {
      merged.push_back(std::move(suspect));
      continue;
    }
    // A little noise in the same span does not make its rank a culprit.
    const bool is_noise =
        same->is_lasting && !suspect.is_lasting && 4 * CutNs(suspect) < CutNs(*same);
    same->cuts.insert(same->cuts.end(), suspect.cuts.begin(), suspect.cuts.end());
    if (is_noise) continue;
    same->examples.insert(same->examples.end(), suspect.examples.begin(), suspect.examples.end());
    std::vector<size_t>& workers = same->finding.workers;
    workers.insert(workers.end(), suspect.finding.workers.begin(), suspect.finding.workers.end());
  }
  return merged;
}

Priced Complete(const Suspect& suspect, int64_t alone_ns) {
  Priced priced{suspect.finding, alone_ns, alone_ns};
  Finding& finding = priced.finding;
  const std::set<size_t> workers(finding.workers.begin(), finding.workers.end());
  finding.workers.assign(workers.begin(), workers.end());
  if (suspect.examples.empty()) return priced;
  std::set<size_t> columns;
  std::vector<int64_t> sizes_ns;
  for (const Suspect::Example& example : suspect.examples) {
    columns.insert(example.slow.column);
    sizes_ns.push_back(example.excess_ns);
  }
  finding.steps = columns.size();
  finding.worst_step =
      std::ranges::max(suspect.examples, {}, &Suspect::Example::excess_ns).slow.column;
  priced.excess_ns = std::max(alone_ns, LowerMedian(std::move(sizes_ns)));
  return priced;
}

// Returns the costs of those that are kept.
std::vector<int64_t> Keep(const Schedule& schedule, std::vector<Suspect>& suspects,
                          bool of_lasting) {
  const std::vector<int64_t> costs_ns = CostsAlone(schedule, suspects, of_lasting);
  std::vector<Suspect> kept;
  std::vector<int64_t> kept_ns;
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (Ratio(costs_ns[i], schedule.mean_step_ns()) < LeastCost(schedule, suspects[i])) continue;
    kept.push_back(std::move(suspects[i]));
    kept_ns.push_back(costs_ns[i]);
  }
  suspects = std::move(kept);
  return kept_ns;
}

}  // namespace

void DropCheap(const Schedule& schedule, std::vector<Suspect>& suspects) {
  // Lasting ones may cost more once they are explained and merged, so they get the benefit of
  // twice what all cost together.
  if (!suspects.empty()) Keep(schedule, suspects, /*of_lasting=*/false);
}

std::vector<Priced> Price(const Schedule& schedule, std::vector<Suspect> suspects) {
  std::erase_if(suspects, [](const Suspect& suspect) { return suspect.finding.where.empty(); });
  if (suspects.empty()) return {};
  suspects = Merge(std::move(suspects));
  const std::vector<int64_t> alone_ns = Keep(schedule, suspects, /*of_lasting=*/true);
  std::vector<size_t> order(suspects.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return alone_ns[i]; });

  std::vector<Priced> findings;
  Schedule::Work work = schedule.work();
  int64_t gained_ns = 0;
  for (const size_t i : order) {
    suspects[i].ApplyFix(work);
    const int64_t before_ns = std::exchange(gained_ns, schedule.GainNs(work));
    findings.push_back(Complete(suspects[i], alone_ns[i]));
    findings.back().finding.cost_ns_per_step = gained_ns - before_ns;
  }
  std::ranges::stable_sort(findings, std::greater(),
                           [](const Priced& each) { return each.finding.cost_ns_per_step; });
  return findings;
}

}  // namespace profctl::analysis
