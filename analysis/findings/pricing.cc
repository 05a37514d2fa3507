#include "analysis/findings/pricing.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <set>
#include <tuple>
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

int64_t UsualExcessNs(const Suspect& suspect) {
  std::vector<int64_t> sizes_ns;
  sizes_ns.reserve(suspect.examples.size());
  for (const Suspect::Example& example : suspect.examples) sizes_ns.push_back(example.excess_ns);
  return sizes_ns.empty() ? 0 : LowerMedian(std::move(sizes_ns));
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
      if (!noise || costs_ns[i] > noise->alone_ns) noise = {suspects[i].finding, costs_ns[i], 0};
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

double CutNsPerWorker(const Suspect& suspect) {
  double ns = 0;
  for (const Suspect::Cut& cut : suspect.cuts) ns += static_cast<double>(cut.ns);
  return ns / static_cast<double>(suspect.finding.workers.size());
}

// Whether the smaller suspect is more of the same fault.
bool IsSameFault(const Suspect& larger, double larger_ns, const Suspect& smaller) {
  // A stall of all ranks is not one of some of them, though no span may tell the two apart.
  const auto story = [](const Suspect& each) {
    const bool is_stage = each.finding.kind == FindingKind::kUnbalancedStage;
    return std::tuple(is_stage ? FindingKind::kStraggler : each.finding.kind,
                      std::string_view(each.finding.where), each.finding.cause, each.side,
                      each.least_cost == 0, each.is_common);
  };
  if (story(larger) != story(smaller)) return false;
  const auto is_named = [&](size_t worker) {
    return std::ranges::count(larger.finding.workers, worker) > 0;
  };
  // Where several ranks take turns, chance gives some of them few turns.
  const bool takes_turns = !larger.is_lasting && larger.finding.workers.size() > 2 &&
                           UsualExcessNs(smaller) >= Scale(UsualExcessNs(larger), kLesserCulprit);
  return (larger.is_lasting == smaller.is_lasting &&
          (takes_turns || CutNsPerWorker(smaller) >= kLesserCulprit * larger_ns)) ||
         std::ranges::all_of(smaller.finding.workers, is_named);
}

std::vector<Suspect> Merge(std::vector<Suspect> suspects) {
  std::ranges::stable_sort(suspects, std::greater(), CutNsPerWorker);
  std::vector<Suspect> merged;
  std::vector<double> sizes_ns;  // Of the first in each.
  for (Suspect& suspect : suspects) {
    size_t i = 0;
    while (i < merged.size() && !IsSameFault(merged[i], sizes_ns[i], suspect)) ++i;
    if (i == merged.size()) {
      sizes_ns.push_back(CutNsPerWorker(suspect));
      merged.push_back(std::move(suspect));
      continue;
    }
    Suspect& same = merged[i];
    if (suspect.is_lasting && suspect.finding.kind != same.finding.kind) {
      same.finding.kind = FindingKind::kStraggler;  // Whole stages, and a part of another.
    }
    same.cuts.insert(same.cuts.end(), suspect.cuts.begin(), suspect.cuts.end());
    same.least_cost = std::min(same.least_cost, suspect.least_cost);
    same.examples.insert(same.examples.end(), suspect.examples.begin(), suspect.examples.end());
    std::vector<size_t>& workers = same.finding.workers;
    workers.insert(workers.end(), suspect.finding.workers.begin(), suspect.finding.workers.end());
  }
  return merged;
}

// Fills in what follows from its examples. Stragglers take turns if they are slow in different
// steps, or if they are all ranks and so are slow in different parts of a step.
void Classify(const JobModel& model, Suspect& suspect) {
  Finding& finding = suspect.finding;
  const std::set<size_t> workers(finding.workers.begin(), finding.workers.end());
  finding.workers.assign(workers.begin(), workers.end());
  if (suspect.examples.empty()) return;
  std::set<size_t> columns;
  for (const Suspect::Example& example : suspect.examples) columns.insert(example.slow.column);
  finding.steps = columns.size();
  finding.first_step = *columns.begin();
  finding.worst_step =
      std::ranges::max(suspect.examples, {}, &Suspect::Example::excess_ns).slow.column;
  const double together =
      Ratio(std::ssize(suspect.examples), std::ssize(columns) * std::ssize(workers));
  if (finding.kind == FindingKind::kStraggler &&
      (workers.size() == model.rows.size() || (!suspect.is_lasting && together < kTogetherShare))) {
    finding.kind = FindingKind::kRotatingStraggler;
  }
}

}  // namespace

void DropCheap(const JobModel& model, std::vector<Suspect>& suspects) {
  // Between collectives, a GPU seems to work the longer the earlier its host is. So where only they
  // show that work, it is to blame only if the job gains from fixing it with nothing else fixed.
  const auto is_indirect = [&](const Suspect& suspect) {
    return suspect.side == Side::kDevice && !suspect.examples.empty() &&
           model.rows[suspect.examples[0].slow.row].gpu == GpuDetail::kCollectives;
  };
  DropUnlessTheyGain(model, is_indirect, suspects);
  // A GPU that waits for a far slower one overlaps less of its work, and so seems slow too.
  double most_ns = 0;
  for (const Suspect& suspect : suspects | std::views::filter(is_indirect)) {
    most_ns = std::max(most_ns, CutNsPerWorker(suspect));
  }
  std::erase_if(suspects, [&](const Suspect& suspect) {
    return is_indirect(suspect) && CutNsPerWorker(suspect) < kLesserGpu * most_ns;
  });
  // Most captures have only noise. A lasting fault may cost more once it is explained.
  if (std::ranges::all_of(suspects, std::not_fn(&Suspect::is_lasting))) {
    DropUnlessTheyGain(model, [](const Suspect& /*suspect*/) { return true; }, suspects);
  }
}

Prices Price(const JobModel& model, std::vector<Suspect> suspects) {
  std::erase_if(suspects, [](const Suspect& suspect) { return suspect.finding.where.empty(); });
  suspects = Merge(std::move(suspects));
  for (Suspect& suspect : suspects) Classify(model, suspect);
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
    findings.push_back(
        {suspects[i].finding, alone_ns[i], std::max(alone_ns[i], UsualExcessNs(suspects[i]))});
    findings.back().finding.cost_ns_per_step = gained_ns - before_ns;
  }
  std::ranges::stable_sort(findings, std::greater(),
                           [](const Priced& each) { return each.finding.cost_ns_per_step; });
  return prices;
}

}  // namespace profctl::analysis
