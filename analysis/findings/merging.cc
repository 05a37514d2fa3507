#include "analysis/findings/merging.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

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
                           smaller.UsualExcessNs() >= Scale(larger.UsualExcessNs(), kLesserCulprit);
  return (larger.is_lasting == smaller.is_lasting &&
          (takes_turns || smaller.CutNsPerWorker() >= kLesserCulprit * larger_ns)) ||
         std::ranges::all_of(smaller.finding.workers, is_named);
}

std::vector<Suspect> Merge(std::vector<Suspect> suspects) {
  std::ranges::stable_sort(suspects, std::greater(), &Suspect::CutNsPerWorker);
  std::vector<Suspect> merged;
  std::vector<double> sizes_ns;  // Of the first in each.
  for (Suspect& suspect : suspects) {
    size_t i = 0;
    while (i < merged.size() && !IsSameFault(merged[i], sizes_ns[i], suspect)) ++i;
    if (i == merged.size()) {
      sizes_ns.push_back(suspect.CutNsPerWorker());
      merged.push_back(std::move(suspect));
      continue;
    }
    Suspect& same = merged[i];
    if (suspect.is_lasting && suspect.finding.kind != same.finding.kind) {
      same.finding.kind = FindingKind::kStraggler;  // Whole stages, and a part of another.
    }
    same.cuts.insert(same.cuts.end(), suspect.cuts.begin(), suspect.cuts.end());
    same.is_partial &= suspect.is_partial;
    same.least_cost = std::min(same.least_cost, suspect.least_cost);
    same.examples.insert(same.examples.end(), suspect.examples.begin(), suspect.examples.end());
    std::vector<size_t>& workers = same.finding.workers;
    workers.insert(workers.end(), suspect.finding.workers.begin(), suspect.finding.workers.end());
  }
  return merged;
}

// The value that all of the finding's workers have, if they are several and some others lack it.
std::string Shared(const JobModel& model, const Finding& finding,
                   std::string trace::WorkerInfo::* field) {
  const std::vector<trace::WorkerInfo>& workers = model.info().workers;
  const std::string& value = workers[finding.workers[0]].*field;
  const auto has_it = [&](size_t worker) { return workers[worker].*field == value; };
  return finding.workers.size() > 1 && std::ranges::all_of(finding.workers, has_it) &&
                 !std::ranges::all_of(model.grid.workers, has_it)
             ? value
             : "";
}

// Fills in what follows from its examples. Stragglers take turns if they are slow in different
// steps, or if they are all ranks and so are slow in different parts of a step.
void Classify(const JobModel& model, Suspect& suspect) {
  Finding& finding = suspect.finding;
  const std::set<size_t> workers(finding.workers.begin(), finding.workers.end());
  finding.workers.assign(workers.begin(), workers.end());
  if (finding.workers.empty()) return;
  finding.host = Shared(model, finding, &trace::WorkerInfo::host);
  // The sentence for a stage names its role anyway.
  if (finding.host.empty() && finding.kind != FindingKind::kUnbalancedStage) {
    finding.role = Shared(model, finding, &trace::WorkerInfo::role);
  }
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

std::vector<Suspect> MergeSuspects(const JobModel& model, std::vector<Suspect> suspects) {
  std::erase_if(suspects, [](const Suspect& suspect) { return suspect.finding.where.empty(); });
  suspects = Merge(std::move(suspects));
  for (Suspect& suspect : suspects) Classify(model, suspect);
  return suspects;
}

}  // namespace profctl::analysis
