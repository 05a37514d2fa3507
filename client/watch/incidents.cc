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

bool IsLasting(const Finding& finding) {
  return finding.hang ||
         (finding.kind != FindingKind::kStall && finding.steps >= analysis::kEnoughSteps &&
          !analysis::NamesRoutine(finding.where));
}

bool BlamesRanks(FindingKind kind) {
  return kind == FindingKind::kStraggler || kind == FindingKind::kRotatingStraggler ||
         kind == FindingKind::kUnbalancedStage;
}

// The cause, the span and the kind of one fault vary from verdict to verdict.
bool IsSame(const Incident& incident, const analysis::Summary& summary, const Finding& finding) {
  const Finding& known = *incident.finding;
  if (!BlamesRanks(known.kind) || !BlamesRanks(finding.kind)) return known.kind == finding.kind;
  absl::flat_hash_set<std::string_view> addresses;
  for (const size_t worker : known.workers)
    addresses.insert(incident.summary->info.workers[worker].address);
  return std::ranges::any_of(finding.workers, [&](size_t worker) {
    return addresses.contains(summary.info.workers[worker].address);
  });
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
    if (!IsLasting(finding)) continue;
    const auto known = std::ranges::find_if(
        incidents_, [&](const Incident& each) { return IsSame(each, *summary, finding); });
    if (known == incidents_.end()) {
      incidents_.push_back({0, summary, &finding, now_ns, now_ns});
      continue;
    }
    if (known->summary == summary) continue;  // A costlier finding stands for the same ranks.
    const int64_t age_ns = finding.onset ? summary->info.duration_ns - finding.onset->ns : 0;
    *known = {known->id, summary, &finding, known->since_ns, now_ns};
    const int64_t seen_ns = now_ns - known->since_ns;
    const bool has_lasted = known->cost() >= kUrgentCost
                                ? std::max(seen_ns, age_ns) >= kUrgentLastsNs
                                : seen_ns >= kSmallLastsNs;
    if (known->id == 0 && (finding.hang || has_lasted)) {
      known->id = ++last_id_;
      changes.begun.push_back(*known);
    }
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
