#include "analysis/findings/diagnosis.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/advice/advise.h"
#include "analysis/findings/caveats.h"
#include "analysis/findings/explain.h"
#include "analysis/findings/merging.h"
#include "analysis/findings/pricing.h"
#include "analysis/findings/search.h"
#include "analysis/findings/sentences.h"
#include "analysis/model/step_times.h"
#include "analysis/quantiles.h"
#include "analysis/worker_names.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

struct Detector {
  void (*find)(Search& search);
  size_t least_steps;
};

// In the order in which they run. What lasts comes before what passes.
constexpr Detector kDetectors[] = {
    {FindDataWaits, kEnoughSteps},  {FindSlowTransfers, kEnoughSteps},
    {FindStragglers, kFewestSteps}, {FindUnbalancedStages, kEnoughSteps},
    {FindPauses, kEnoughSteps},     {FindCommonStalls, kEnoughSteps},
};

void DescribeSteps(const JobModel& model, const std::vector<Peers>& groups, Verdict& verdict) {
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const size_t row : groups[group].rows) {
      WorkerSteps& worker = verdict.workers[model.grid.workers[row]];
      worker = MeasureSteps(model, row);
      worker.peers = group;
    }
  }
  const std::vector<Step>& steps = model.grid.steps[0];
  for (const Step& step : steps) verdict.step_numbers.push_back(step.number);
  verdict.worst_step = std::ranges::max_element(steps, {}, &Step::duration_ns) - steps.begin();
  verdict.mean_step_ns = model.mean_step_ns;
}

// Returns whether some delay can be neither told nor ruled out.
bool AddFindings(const JobModel& model, Prices prices, Verdict& verdict) {
  bool is_unsure = false;
  for (auto& [finding, excess_ns] : prices.findings) {
    const int64_t alone_ns = finding.alone_ns;
    if (const std::optional<std::string> why = WhyTooSmall(model, excess_ns, alone_ns)) {
      verdict.caveats.push_back(absl::StrCat(NameWorkers(model.info(), finding.workers),
                                             " may cost ", FormatDuration(alone_ns),
                                             " a step, but ", *why));
      is_unsure = true;
      continue;
    }
    if (const auto why = WhyPriceIsUncertain(model, finding, excess_ns);
        why && verdict.findings.empty()) {
      verdict.caveats.push_back(*why);
    }
    finding.sentence = DescribeFinding(model.info(), verdict, finding);
    verdict.findings.push_back(std::move(finding));
  }
  if (prices.noise) verdict.noise_cost_ns = prices.noise->finding.alone_ns;
  if (prices.noise && verdict.findings.empty()) {
    verdict.caveats.push_back(absl::StrCat(
        "delays of ", NameWorkers(model.info(), prices.noise->finding.workers), " cost ",
        FormatDuration(verdict.noise_cost_ns), " a step, but healthy ranks differ by as much"));
  }
  return is_unsure;
}

void SetStatus(const JobModel& model, bool is_unsure, Verdict& verdict) {
  const int64_t least_ns = std::max<int64_t>(Scale(model.mean_step_ns, kResolution), 1);
  if (const auto why = WhyTooSmall(model, least_ns, least_ns);
      why && !is_unsure && verdict.findings.empty()) {
    verdict.caveats.push_back(absl::StrCat("a delay of ", 100 * kResolution,
                                           "% of a step could go unseen, because ", *why));
    is_unsure = true;
  }
  is_unsure |= AddCaveats(model, verdict);
  if (!verdict.findings.empty()) {
    verdict.status = Verdict::Status::kSlow;
    verdict.worst_step = verdict.findings[0].worst_step;
  } else if (!is_unsure) {
    verdict.status = Verdict::Status::kHealthy;
  }
}

absl::StatusOr<Prices> Detect(const JobModel& model, const std::vector<Peers>& groups,
                              bool trusts_estimates, trace::CaptureReader& reader) {
  std::vector<Suspect> suspects = FindSuspects(model, groups, trusts_estimates);
  RETURN_IF_ERROR(Explain(std::bind_front(&trace::CaptureReader::Read, &reader), model, suspects));
  return Price(model, MergeSuspects(model, std::move(suspects)));
}

absl::Status JudgeSteps(const JobModel& model, trace::CaptureReader& reader, Verdict& verdict) {
  const size_t steps = model.grid.columns();
  if (steps < kEnoughSteps) verdict.caveats.push_back(WhyTooFewSteps(model));
  if (steps == 0) return absl::OkStatus();
  const std::vector<Peers> groups = GroupPeers(model);
  DescribeSteps(model, groups, verdict);
  verdict.replay_error = model.ReplayError();
  if (steps < kFewestSteps) return absl::OkStatus();
  if (const std::optional<std::string> why = WhyModelFails(model)) {
    verdict.caveats.push_back(*why);
    SetStatus(model, /*is_unsure=*/true, verdict);
    return absl::OkStatus();
  }

  verdict.account = Advise(model);
  ASSIGN_OR_RETURN(Prices certain, Detect(model, groups, /*trusts_estimates=*/false, reader));
  bool is_unsure = AddFindings(model, std::move(certain), verdict);
  if (verdict.findings.empty() && std::ranges::any_of(model.rows, &Row::has_estimates)) {
    ASSIGN_OR_RETURN(const Prices possible,
                     Detect(model, groups, /*trusts_estimates=*/true, reader));
    if (!possible.findings.empty()) {
      verdict.caveats.push_back(
          absl::StrCat("collectives start late on ",
                       NameWorkers(model.info(), possible.findings[0].finding.workers),
                       ", but they hide how long each GPU works; capture again with --gpu"));
      is_unsure = true;
    }
  }
  SetStatus(model, is_unsure || steps < kEnoughSteps, verdict);
  return absl::OkStatus();
}

}  // namespace

std::vector<Suspect> FindSuspects(const JobModel& model, const std::vector<Peers>& groups,
                                  bool trusts_estimates) {
  Search search{model, groups, trusts_estimates, model.graph.work()};
  for (const Detector& detector : kDetectors) {
    if (model.grid.columns() >= detector.least_steps) detector.find(search);
  }
  search.work = {};
  DropCheap(model, search.suspects);
  return std::move(search.suspects);
}

absl::StatusOr<Verdict> Diagnose(const JobModel& model, std::span<const Activity> activity,
                                 trace::CaptureReader& reader) {
  Verdict verdict;
  verdict.workers.resize(model.info().workers.size());
  RETURN_IF_ERROR(JudgeSteps(model, reader, verdict));
  AddHangs(model.info(), activity, verdict);
  // Advice on speed would only distract from a hang.
  if (verdict.status == Verdict::Status::kHung) verdict.account = {};
  return verdict;
}

}  // namespace profctl::analysis
