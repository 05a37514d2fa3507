#include "analysis/steps/summary_verdict.h"

#include <algorithm>
#include <future>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/advice/advise.h"
#include "analysis/findings/diagnosis.h"
#include "analysis/findings/explain.h"
#include "analysis/findings/merging.h"
#include "analysis/findings/pricing.h"
#include "analysis/findings/sentences.h"
#include "analysis/steps/summary_caveats.h"
#include "analysis/steps/summary_events.h"
#include "analysis/worker_names.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

constexpr size_t kRowsForThreads = 256;

size_t RowOf(const JobModel& model, size_t worker) {
  return std::ranges::lower_bound(model.grid.workers, worker) - model.grid.workers.begin();
}

void DescribeSummarizedSteps(const SummaryModel& built, Verdict& verdict) {
  const JobModel& model = built.model;
  for (size_t group = 0; group < built.groups.size(); ++group) {
    for (const size_t row : built.groups[group].rows) {
      WorkerSteps& worker = verdict.workers[model.grid.workers[row]] = built.rows[row].measured;
      worker.peers = group;
    }
  }
  const std::vector<Step>& steps = model.grid.steps[0];
  for (const Step& step : steps) verdict.step_numbers.push_back(step.number);
  verdict.worst_step = std::ranges::max_element(steps, {}, &Step::duration_ns) - steps.begin();
  verdict.mean_step_ns = model.mean_step_ns;
  verdict.replay_error = built.replay_error;
}

Prices DetectInSummaries(const SummaryModel& built) {
  const JobModel& model = built.model;
  std::vector<Suspect> suspects = FindSuspects(model, built.groups, /*trusts_estimates=*/false);
  SummaryEvents events(built);
  const auto read = [&](const trace::Selection& selection,
                        absl::FunctionRef<absl::Status(const trace::EventBatch&)> visit) {
    absl::Status status;
    for (const size_t worker : selection.workers) {
      status.Update(visit(events.AsModelled(RowOf(model, worker))));
    }
    return status;
  };
  Explain(read, model, suspects).IgnoreError();  // Only reading a file can fail.
  for (Suspect& suspect : suspects) {
    Finding& finding = suspect.finding;
    if (finding.where != kSlowTransferName) continue;
    const SummaryRow& row = built.rows[RowOf(model, finding.workers[0])];
    finding.where = absl::StrCat("collectives of group ", row.slowest_group);
    finding.cause = Cause::kTransfer;
    finding.there_ns = row.transfer_ns;
    finding.elsewhere_ns = row.transfer_ns - row.slow_transfer_ns;
  }
  return Price(model, MergeSuspects(model, std::move(suspects)));
}

bool Overlap(const Finding& a, const Finding& b) {
  return a.hang.has_value() == b.hang.has_value() &&
         std::ranges::any_of(a.workers, [&b](size_t worker) {
           return std::ranges::binary_search(b.workers, worker);
         });
}

}  // namespace

Verdict JudgeSummaries(const SummaryModel& built) {
  const JobModel& model = built.model;
  Verdict verdict;
  verdict.workers.resize(model.info().workers.size());
  if (model.grid.columns() > 0) DescribeSummarizedSteps(built, verdict);
  if (const std::optional<std::string> why = WhySummariesFail(built)) {
    verdict.caveats.push_back(*why);
    return verdict;
  }
  // With thousands of workers each of these takes a second, and slow transfers are rare.
  const bool is_large = model.grid.rows() >= kRowsForThreads;
  std::future<StepAccount> account =
      std::async(is_large ? std::launch::async | std::launch::deferred : std::launch::deferred,
                 [&model] { return Advise(model, 0); });
  Prices prices = DetectInSummaries(built);
  int64_t slow_transfers_ns = 0;
  for (auto& [finding, excess_ns] : prices.findings) {
    if (model.rows[RowOf(model, finding.workers[0])].gpu != GpuDetail::kUnused &&
        !IsSurelyTheHosts(finding)) {
      verdict.caveats.push_back(
          absl::StrCat(NameWorkers(model.info(), finding.workers), " may cost ",
                       FormatDuration(finding.alone_ns),
                       " a step, or may only wait for the GPU where summaries do not show it"));
      std::ranges::copy(finding.workers, std::back_inserter(verdict.suspects));
      continue;
    }
    if (finding.cause == Cause::kTransfer) slow_transfers_ns += finding.cost_ns_per_step;
    finding.sentence = DescribeFinding(model.info(), verdict, finding);
    verdict.findings.push_back(std::move(finding));
  }
  if (prices.noise) verdict.noise_cost_ns = prices.noise->finding.alone_ns;
  verdict.account = slow_transfers_ns > 0 ? Advise(model, slow_transfers_ns) : account.get();
  // These are on the graph's own timeline, and about kernels that no summary has.
  verdict.account.critical_path.clear();
  verdict.account.closing.clear();
  const bool is_unsure = AddSummaryCaveats(built, verdict);
  if (!verdict.findings.empty()) {
    verdict.status = Verdict::Status::kSlow;
    verdict.worst_step = verdict.findings[0].worst_step;
  } else if (!is_unsure) {
    verdict.status = Verdict::Status::kHealthy;
  }
  return verdict;
}

void AddOpenPhases(trace::CaptureInfo& info) {
  trace::StepSummaries summaries;
  for (trace::WorkerInfo& worker : info.workers) {
    // A job that moves on has no use for this, which takes a decoding.
    if (!worker.step || worker.step->age_ns < kConclusiveNs ||
        !Decode(worker.step_summaries, summaries) || summaries.last_phase == 0) {
      continue;
    }
    const trace::SummaryPart& phase = summaries.parts[summaries.last_phase];
    if (!summaries.is_in_phase && RoleOf(phase) != SpanRole::kEvaluation) continue;
    if (worker.threads.empty()) {
      worker.threads = {{.tid = static_cast<uint32_t>(std::max(worker.pid, 1)), .leads = true}};
    }
    worker.threads[0].open_spans.push_back(
        {phase.name, trace::Kind::kPhase, summaries.phase_age_ns});
  }
}

std::vector<size_t> ChooseForDetail(const Verdict& verdict, size_t most) {
  constexpr size_t kPeersOfEach = 4;
  std::vector<size_t> judged;
  for (size_t worker = 0; worker < verdict.workers.size(); ++worker) {
    if (!verdict.workers[worker].steps.empty()) judged.push_back(worker);
  }
  if (judged.size() <= most) return judged;
  std::set<size_t> named;
  std::set<size_t> chosen;
  std::map<size_t, size_t> wanted;  // By group of peers.
  const auto choose = [&](const std::vector<size_t>& workers, size_t share) {
    named.insert(workers.begin(), workers.end());
    for (size_t i = 0; i < std::min(workers.size(), share) && chosen.size() < most; ++i) {
      chosen.insert(workers[i]);
      wanted[verdict.workers[workers[i]].peers] = kPeersOfEach;
    }
  };
  for (const Finding& finding : verdict.findings) choose(finding.workers, kPeersOfEach);
  choose(verdict.suspects, most / 2);
  for (size_t i = 0; named.empty() && i < most; ++i)
    chosen.insert(judged[i * judged.size() / most]);
  // A stage that is slow as a whole has only other stages to be compared with.
  size_t others = named.empty() ? 0 : kPeersOfEach;
  for (const size_t worker : judged) {
    size_t& peers = wanted[verdict.workers[worker].peers];
    if (named.contains(worker) || peers == 0) continue;
    chosen.insert(worker);
    --peers;
    others -= std::min<size_t>(others, 1);
  }
  for (const size_t worker : judged) {
    if (others > 0 && !named.contains(worker) && chosen.insert(worker).second) --others;
  }
  return {chosen.begin(), chosen.end()};
}

void AddDetail(const trace::CaptureInfo& info, const Verdict& detail,
               const std::vector<size_t>& indices, Verdict& verdict) {
  std::vector<Finding> closer = detail.findings;
  for (Finding& finding : closer) {
    for (size_t& worker : finding.workers) worker = indices[worker];
    std::erase(finding.workers, info.workers.size());
    std::ranges::sort(finding.workers);
  }
  for (Finding& finding : verdict.findings) {
    const auto same =
        std::ranges::find_if(closer, [&](const Finding& each) { return Overlap(each, finding); });
    if (same == closer.end()) continue;
    if (same->where != trace::kStepName) {
      finding.where = same->where;
      finding.there_ns = same->there_ns;
      finding.elsewhere_ns = same->elsewhere_ns;
    }
    if (same->cause != Cause::kUnknown) finding.cause = same->cause;
    finding.on_gpu = same->on_gpu;
    finding.place = same->place;
    finding.sentence = finding.hang ? same->sentence : DescribeFinding(info, verdict, finding);
    closer.erase(same);
  }
  if (detail.account.breakdown && verdict.account.breakdown && !detail.account.advice.empty()) {
    verdict.account.advice = detail.account.advice;
  }
  if (verdict.status != Verdict::Status::kUndecided) return;
  // The events decide where summaries could not. They can clear a job only if they are of all of
  // it.
  const auto is_judged = [](const WorkerSteps& worker) { return !worker.steps.empty(); };
  const bool has_all = std::ranges::count_if(detail.workers, is_judged) >=
                       std::ranges::count_if(verdict.workers, is_judged);
  std::erase_if(closer, [](const Finding& each) { return each.workers.empty(); });
  if (closer.empty() && !has_all) return;
  Verdict adopted = detail;
  adopted.findings = std::move(closer);
  adopted.workers.assign(info.workers.size(), {});
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i] < info.workers.size()) adopted.workers[indices[i]] = detail.workers[i];
  }
  adopted.account.critical_path.clear();
  adopted.trend = std::move(verdict.trend);
  verdict = std::move(adopted);
}

}  // namespace profctl::analysis
