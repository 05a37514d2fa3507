#include "client/watch/incidents.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "analysis/quantiles.h"
#include "analysis/steps/routines.h"
#include "analysis/thresholds.h"

namespace profctl::client::watch {
namespace {

using analysis::Finding;
using analysis::FindingKind;

// A finding begins once it has lasted this long, if it costs this share of a step. A busy host
// makes smaller ones for seconds on end.
constexpr double kUrgentCost = 0.1;
constexpr int64_t kUrgentLastsNs = 3'500'000'000;
constexpr int64_t kSmallLastsNs = 60'000'000'000;
// It ends once it has been absent for this long, and for the steps that a verdict needs.
constexpr int64_t kAbsentNs = 3'000'000'000;

// Up to so many culprits, another one makes another finding.
constexpr size_t kFewCulprits = 4;

bool CanBegin(const analysis::Summary& summary, const Finding& finding) {
  if (finding.hang) return true;
  if (analysis::NamesRoutine(finding.where)) return false;
  if (finding.kind != FindingKind::kStall) return finding.steps >= analysis::kEnoughSteps;
  // What all ranks do now and then is the job's own routine.
  return finding.steps > 1 && 2 * finding.workers.size() <= summary.info.workers.size();
}

bool BlamesRanks(FindingKind kind) {
  return kind == FindingKind::kStraggler || kind == FindingKind::kRotatingStraggler ||
         kind == FindingKind::kUnbalancedStage || kind == FindingKind::kStall;
}

// The cause, the span and the kind of one fault vary from verdict to verdict.
bool IsSame(const Incident& incident, const analysis::Summary& summary, const Finding& finding) {
  const Finding& known = *incident.finding;
  if (!BlamesRanks(known.kind) || !BlamesRanks(finding.kind)) return known.kind == finding.kind;
  absl::flat_hash_set<std::string_view> addresses;
  for (const size_t worker : known.workers)
    addresses.insert(incident.summary->info.workers[worker].address);
  const size_t shared = std::ranges::count_if(finding.workers, [&](size_t worker) {
    return addresses.contains(summary.info.workers[worker].address);
  });
  const size_t most = std::max(addresses.size(), finding.workers.size());
  const bool rotates = known.kind == FindingKind::kRotatingStraggler ||
                       finding.kind == FindingKind::kRotatingStraggler;
  return incident.id != 0 && most <= kFewCulprits && !rotates ? shared == most : shared > 0;
}

bool HasLasted(const Incident& incident) {
  const Finding& finding = *incident.finding;
  const analysis::Verdict& verdict = incident.summary->verdict;
  const int64_t seen_ns = incident.seen_ns - incident.since_ns;
  // Stalls recur if they are still there when the first ones have left the judged steps.
  if (finding.kind == FindingKind::kStall &&
      seen_ns <= verdict.mean_step_ns * std::ssize(verdict.step_numbers)) {
    return false;
  }
  if (incident.cost() < kUrgentCost) return seen_ns >= kSmallLastsNs;
  const int64_t age_ns = finding.onset ? incident.summary->info.duration_ns - finding.onset->ns : 0;
  return finding.hang || std::max(seen_ns, age_ns) >= kUrgentLastsNs;
}

// In time a slow pace becomes the job's past, and is no finding any more. It has not ended for
// that.
bool IsStillSlow(const Finding& finding, const analysis::Verdict& verdict) {
  return finding.kind == FindingKind::kSlowdown && verdict.findings.empty() &&
         2 * verdict.mean_step_ns > finding.there_ns + finding.elsewhere_ns;
}

}  // namespace

double Incident::cost() const {
  return finding->hang ? 1
                       : analysis::Ratio(finding->cost_ns_per_step, summary->verdict.mean_step_ns);
}

Incidents::Changes Incidents::Update(const std::shared_ptr<const analysis::Summary>& summary,
                                     int64_t now_ns) {
  Changes changes;
  for (const Finding& finding : summary->verdict.findings) {
    if (!CanBegin(*summary, finding)) continue;
    const auto known = std::ranges::find_if(
        incidents_, [&](const Incident& each) { return IsSame(each, *summary, finding); });
    if (known == incidents_.end()) {
      incidents_.push_back({0, summary, &finding, now_ns, now_ns});
      continue;
    }
    if (known->summary == summary) continue;  // A costlier finding stands for the same ranks.
    *known = {known->id, summary, &finding, known->since_ns, now_ns};
    if (known->id == 0 && HasLasted(*known)) {
      known->id = ++last_id_;
      changes.begun.push_back(*known);
    }
  }
  for (Incident& incident : incidents_) {
    if (IsStillSlow(*incident.finding, summary->verdict)) incident.seen_ns = now_ns;
  }
  std::erase_if(incidents_, [&](const Incident& incident) {
    if (incident.summary == summary) return false;
    if (incident.id == 0) return true;
    const int64_t steps_ns = incident.finding->hang ? 0
                                                    : incident.summary->verdict.mean_step_ns *
                                                          int64_t{analysis::kStepsAfterChange};
    if (now_ns - incident.seen_ns < std::max(kAbsentNs, steps_ns)) return false;
    changes.ended.push_back(incident);
    return true;
  });
  return changes;
}

}  // namespace profctl::client::watch
