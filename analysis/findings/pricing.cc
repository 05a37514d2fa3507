#include "analysis/findings/pricing.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

// What each costs when all the others are fixed. One that `wants` refuses gets the whole step.
template <typename Wants>
std::vector<int64_t> CostsAlone(const JobModel& model, const std::vector<Suspect>& suspects,
                                const Wants& wants) {
  std::vector<int64_t> costs_ns(suspects.size(), model.mean_step_ns);
  if (std::ranges::none_of(suspects, wants)) return costs_ns;
  Graph::Work work = model.graph.work();
  for (const Suspect& suspect : suspects) suspect.ApplyFix(work);
  const int64_t all_ns = model.GainNs(work);
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (!wants(suspects[i])) continue;
    for (const Suspect::Cut& cut : suspects[i].cuts) work[cut.node] += cut.ns;
    costs_ns[i] = all_ns - model.GainNs(work);
    suspects[i].ApplyFix(work);
  }
  return costs_ns;
}

bool IsWorthTelling(const JobModel& model, const Suspect& suspect, int64_t cost_ns) {
  const bool moves = suspect.finding.cause == Cause::kPreempted &&
                     suspect.finding.kind == FindingKind::kRotatingStraggler;
  return cost_ns > 0 &&
         Ratio(cost_ns, model.mean_step_ns) >= (moves ? kLeastPreemptionCost : suspect.least_cost);
}

// Returns the costs of those that are kept.
template <typename Wants>
std::vector<int64_t> Keep(const JobModel& model, std::vector<Suspect>& suspects,
                          const Wants& wants) {
  const std::vector<int64_t> costs_ns = CostsAlone(model, suspects, wants);
  std::vector<Suspect> kept;
  std::vector<int64_t> kept_ns;
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (!IsWorthTelling(model, suspects[i], costs_ns[i])) continue;
    kept.push_back(std::move(suspects[i]));
    kept_ns.push_back(costs_ns[i]);
  }
  suspects = std::move(kept);
  return kept_ns;
}

// Between collectives, a GPU seems to work the longer the earlier its host is. So where only they
// show that work, it is to blame only if the job gains from fixing it with nothing else fixed.
void DropEarlyHosts(const JobModel& model, std::vector<Suspect>& suspects) {
  const auto is_indirect = [&](const Suspect& suspect) {
    return suspect.side == Side::kDevice && !suspect.examples.empty() &&
           model.rows[suspect.examples[0].slow.row].gpu == GpuDetail::kCollectives;
  };
  if (std::ranges::none_of(suspects, is_indirect)) return;
  Graph::Work work = model.graph.work();
  double least_cost = kLeastCost;
  for (const Suspect& suspect : suspects) {
    if (!is_indirect(suspect)) continue;
    suspect.ApplyFix(work);
    least_cost = std::min(least_cost, suspect.least_cost);
  }
  if (Ratio(model.GainNs(work), model.mean_step_ns) < least_cost) {
    std::erase_if(suspects, is_indirect);
  }
}

double CutNs(const Suspect& suspect) {
  double ns = 0;
  for (const Suspect::Cut& cut : suspect.cuts) ns += static_cast<double>(cut.ns);
  return ns;
}

std::vector<Suspect> Merge(std::vector<Suspect> suspects) {
  // A stall of all ranks is not one of some of them, though no span may tell the two apart.
  const auto story = [](const Suspect& each) {
    const bool is_common =
        !each.examples.empty() && each.examples[0].slow.row == each.examples[0].usual.row;
    return std::tuple(each.finding.kind, std::string_view(each.finding.where), each.finding.cause,
                      each.side, each.least_cost == 0, is_common);
  };
  std::vector<Suspect> merged;
  for (Suspect& suspect : suspects) {
    const auto same = std::ranges::find(merged, story(suspect), story);
    if (same == merged.end()) {
      merged.push_back(std::move(suspect));
      continue;
    }
    const bool is_noise = same->is_lasting && !suspect.is_lasting &&
                          CutNs(suspect) < kNoiseBesideFault * CutNs(*same);
    same->cuts.insert(same->cuts.end(), suspect.cuts.begin(), suspect.cuts.end());
    if (is_noise) continue;
    same->least_cost = std::min(same->least_cost, suspect.least_cost);
    same->examples.insert(same->examples.end(), suspect.examples.begin(), suspect.examples.end());
    std::vector<size_t>& workers = same->finding.workers;
    workers.insert(workers.end(), suspect.finding.workers.begin(), suspect.finding.workers.end());
  }
  return merged;
}

Priced Complete(const JobModel& model, const Suspect& suspect, int64_t alone_ns) {
  Priced priced{suspect.finding, alone_ns, alone_ns};
  Finding& finding = priced.finding;
  const std::set<size_t> workers(finding.workers.begin(), finding.workers.end());
  finding.workers.assign(workers.begin(), workers.end());
  // Ranks that are all slow, each between other collectives, take turns.
  if (finding.kind == FindingKind::kStraggler && workers.size() == model.rows.size()) {
    finding.kind = FindingKind::kRotatingStraggler;
  }
  if (suspect.examples.empty()) return priced;
  std::set<size_t> columns;
  std::vector<int64_t> sizes_ns;
  for (const Suspect::Example& example : suspect.examples) {
    columns.insert(example.slow.column);
    sizes_ns.push_back(example.excess_ns);
  }
  finding.steps = columns.size();
  finding.first_step = *columns.begin();
  finding.worst_step =
      std::ranges::max(suspect.examples, {}, &Suspect::Example::excess_ns).slow.column;
  priced.excess_ns = std::max(alone_ns, LowerMedian(std::move(sizes_ns)));
  return priced;
}

}  // namespace

void DropCheap(const JobModel& model, std::vector<Suspect>& suspects) {
  DropEarlyHosts(model, suspects);
  // Lasting ones may cost more once they are explained and merged.
  Keep(model, suspects, [](const Suspect& suspect) { return !suspect.is_lasting; });
}

std::vector<Priced> Price(const JobModel& model, std::vector<Suspect> suspects) {
  std::erase_if(suspects, [](const Suspect& suspect) { return suspect.finding.where.empty(); });
  suspects = Merge(std::move(suspects));
  // What is not told will not be fixed, and may hide another.
  std::vector<int64_t> alone_ns;
  for (size_t before = 0; before != suspects.size();) {
    before = suspects.size();
    alone_ns = Keep(model, suspects, [](const Suspect& /*suspect*/) { return true; });
  }
  std::vector<size_t> order(suspects.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return alone_ns[i]; });

  std::vector<Priced> findings;
  Graph::Work work = suspects.empty() ? Graph::Work() : model.graph.work();
  int64_t gained_ns = 0;
  for (const size_t i : order) {
    suspects[i].ApplyFix(work);
    const int64_t before_ns = std::exchange(gained_ns, model.GainNs(work));
    findings.push_back(Complete(model, suspects[i], alone_ns[i]));
    findings.back().finding.cost_ns_per_step = gained_ns - before_ns;
  }
  std::ranges::stable_sort(findings, std::greater(),
                           [](const Priced& each) { return each.finding.cost_ns_per_step; });
  return findings;
}

}  // namespace profctl::analysis
