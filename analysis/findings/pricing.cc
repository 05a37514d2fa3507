#include "analysis/findings/pricing.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

// What each costs when all the others are fixed.
std::vector<int64_t> CostsAlone(const JobModel& model, const std::vector<Suspect>& suspects) {
  std::vector<int64_t> costs_ns;
  if (suspects.empty()) return costs_ns;
  Graph::Work work = model.graph.work();
  for (const Suspect& suspect : suspects) suspect.ApplyFix(work);
  const int64_t all_ns = model.GainNs(work);
  for (const Suspect& suspect : suspects) {
    for (const Suspect::Cut& cut : suspect.cuts) work[cut.node] += cut.ns;
    costs_ns.push_back(all_ns - model.GainNs(work));
    suspect.ApplyFix(work);
  }
  return costs_ns;
}

int64_t GainOfOnly(const JobModel& model, const Suspect& suspect) {
  Graph::Work work = model.graph.work();
  suspect.ApplyFix(work);
  return model.GainNs(work);
}

// Healthy jobs are uneven too, in ways that have no clear place or cause. Those must cost more.
double LeastCost(const Suspect& suspect) {
  const Finding& finding = suspect.finding;
  if (finding.kind == FindingKind::kRotatingStraggler) {
    if (finding.cause == Cause::kPreempted) return kLeastPreemptionCost;
    if (finding.where == trace::kStepName) return kLeastUnplacedCost;
  }
  const bool is_diffuse = finding.cause == Cause::kPreempted ||
                          (finding.cause != Cause::kBlocked && finding.cause != Cause::kGc &&
                           finding.there_ns < Scale(finding.elsewhere_ns, kDistinctFactor));
  return suspect.side == Side::kHost && suspect.least_cost == kLeastCost && is_diffuse
             ? kLeastDiffuseCost
             : suspect.least_cost;
}

// Returns what each of those that are kept costs alone.
std::vector<int64_t> KeepWorthTelling(const JobModel& model, std::vector<Suspect>& suspects,
                                      std::optional<Priced>& noise) {
  const std::vector<int64_t> costs_ns = CostsAlone(model, suspects);
  std::vector<Suspect> kept;
  std::vector<int64_t> kept_ns;
  for (size_t i = 0; i < suspects.size(); ++i) {
    const double share = Ratio(costs_ns[i], model.mean_step_ns);
    if (costs_ns[i] <= 0 || share < suspects[i].least_cost) continue;
    if (share < LeastCost(suspects[i])) {
      if (!noise || costs_ns[i] > noise->finding.alone_ns) {
        noise = {suspects[i].finding, 0};
        noise->finding.alone_ns = costs_ns[i];
      }
      continue;
    }
    kept.push_back(std::move(suspects[i]));
    kept_ns.push_back(costs_ns[i]);
  }
  suspects = std::move(kept);
  return kept_ns;
}

// Drops the chosen suspects if the job would not gain enough from fixing all of them.
template <typename Choose>
void DropUnlessTheyGain(const JobModel& model, const Choose& is_chosen,
                        std::vector<Suspect>& suspects) {
  if (std::ranges::none_of(suspects, is_chosen)) return;
  Graph::Work work = model.graph.work();
  double least_cost = 1;
  for (const Suspect& suspect : suspects | std::views::filter(is_chosen)) {
    suspect.ApplyFix(work);
    least_cost = std::min(least_cost, suspect.least_cost);
  }
  if (Ratio(model.GainNs(work), model.mean_step_ns) < least_cost)
    std::erase_if(suspects, is_chosen);
}

}  // namespace

void DropCheap(const JobModel& model, std::vector<Suspect>& suspects) {
  // Between collectives, a GPU seems to work the longer the earlier its host is. So where only they
  // show that work, it is to blame only if the job gains from fixing it with nothing else fixed.
  const auto is_indirect = [&](const Suspect& suspect) {
    return suspect.side == Side::kDevice && !suspect.examples.empty() &&
           model.rows[suspect.examples[0].slow.row].has_estimates();
  };
  DropUnlessTheyGain(model, is_indirect, suspects);
  // A GPU that waits for a far slower one overlaps less of its work, and so seems slow too.
  double most_ns = 0;
  for (const Suspect& suspect : suspects | std::views::filter(is_indirect)) {
    most_ns = std::max(most_ns, suspect.CutNsPerWorker());
  }
  std::erase_if(suspects, [&](const Suspect& suspect) {
    return is_indirect(suspect) && suspect.CutNsPerWorker() < kLesserGpu * most_ns;
  });
  // Most captures have only noise. A lasting fault may cost more once it is explained.
  if (std::ranges::all_of(suspects, std::not_fn(&Suspect::is_lasting))) {
    DropUnlessTheyGain(model, [](const Suspect& /*suspect*/) { return true; }, suspects);
  }
}

Prices Price(const JobModel& model, std::vector<Suspect> suspects) {
  // Ranks that only call a collective at another point of the same work hold nobody up.
  std::erase_if(suspects, [&](const Suspect& suspect) {
    return suspect.is_partial &&
           Ratio(GainOfOnly(model, suspect), model.mean_step_ns) < suspect.least_cost;
  });
  // What is not told will not be fixed, and may hide another.
  Prices prices;
  std::vector<int64_t> alone_ns;
  for (size_t before = 0; before != suspects.size();) {
    before = suspects.size();
    alone_ns = KeepWorthTelling(model, suspects, prices.noise);
  }
  std::vector<size_t> order(suspects.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return alone_ns[i]; });

  std::vector<Priced>& findings = prices.findings;
  Graph::Work work = suspects.empty() ? Graph::Work() : model.graph.work();
  int64_t gained_ns = 0;
  for (const size_t i : order) {
    suspects[i].ApplyFix(work);
    const int64_t before_ns = std::exchange(gained_ns, model.GainNs(work));
    findings.push_back({suspects[i].finding, std::max(alone_ns[i], suspects[i].UsualExcessNs())});
    Finding& finding = findings.back().finding;
    finding.cost_ns_per_step = gained_ns - before_ns;
    finding.alone_ns = alone_ns[i];
    finding.first_ns = i == order[0] ? gained_ns : GainOfOnly(model, suspects[i]);
  }
  std::ranges::stable_sort(findings, std::greater(),
                           [](const Priced& each) { return each.finding.cost_ns_per_step; });
  return prices;
}

}  // namespace profctl::analysis
