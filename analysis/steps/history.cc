#include "analysis/steps/history.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/findings/sentences.h"
#include "analysis/quantiles.h"
#include "analysis/steps/pace.h"
#include "analysis/thresholds.h"
#include "base/text.h"
#include "trace/model/limits.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

bool Lasts(const Finding& finding) {
  return !finding.hang && finding.kind != FindingKind::kStall && !finding.workers.empty();
}

std::optional<size_t> FirstJudged(const Verdict& verdict) {
  const auto found = std::ranges::find_if(
      verdict.workers, [](const WorkerSteps& worker) { return !worker.steps.empty(); });
  if (found == verdict.workers.end()) return std::nullopt;
  return found - verdict.workers.begin();
}

// On the timeline. Empty if the worker has none.
trace::StepHistory HistoryOf(const trace::WorkerInfo& worker) {
  trace::StepHistory history =
      trace::DecodeHistory(worker.step_history).value_or(trace::StepHistory());
  for (trace::StepRun& run : history) {
    run.start_ns = std::clamp(trace::SaturatingAdd(run.start_ns, worker.clock_zero_ns),
                              -trace::kMaxTimeNs, trace::kMaxTimeNs);
  }
  return history;
}

Onset OnsetAt(const trace::StepHistory& history, size_t run) {
  return {history[run].number, history[run].start_ns, history[run].steps == 1,
          run <= kHistoryWarmUpSteps};
}

// A median is not moved by evaluations, but only a mean shows a fault that comes now and then.
int64_t LevelNs(const WorkerSteps& worker, bool is_own, bool is_median) {
  std::vector<int64_t> times_ns;
  times_ns.reserve(worker.steps.size());
  for (const StepTimes& step : worker.steps)
    times_ns.push_back(is_own ? step.own_ns : step.end_ns - step.start_ns);
  return is_median ? LowerMedian(std::move(times_ns))
                   : std::reduce(times_ns.begin(), times_ns.end()) / std::ssize(times_ns);
}

// A straggler is followed by its own time, and anything else by the job's pace.
void Date(const trace::CaptureInfo& info, const Verdict& verdict, Finding& finding) {
  const trace::StepHistory history = HistoryOf(info.workers[finding.workers[0]]);
  const WorkerSteps& culprit = verdict.workers[finding.workers[0]];
  if (history.empty() || culprit.steps.empty()) return;
  const bool is_steady = 4 * finding.steps > 3 * culprit.steps.size();
  std::vector<int64_t> peers_ns;
  for (size_t i = 0; i < verdict.workers.size(); ++i) {
    const WorkerSteps& peer = verdict.workers[i];
    if (!peer.steps.empty() && peer.peers == culprit.peers &&
        !std::ranges::binary_search(finding.workers, i)) {
      peers_ns.push_back(LevelNs(peer, /*is_own=*/true, is_steady));
    }
  }
  const int64_t above_ns =
      peers_ns.empty() ? 0 : LevelNs(culprit, /*is_own=*/true, is_steady) - LowerMedian(peers_ns);
  const bool by_own =
      finding.kind == FindingKind::kStraggler && 2 * above_ns > finding.cost_ns_per_step;
  const auto excess_ns = static_cast<double>(by_own ? above_ns : finding.cost_ns_per_step);
  const size_t run =
      FindOnset(history, by_own ? &trace::StepRun::own_ns : &trace::StepRun::ns,
                static_cast<double>(LevelNs(culprit, by_own, is_steady)), excess_ns,
                std::max(excess_ns, static_cast<double>(finding.there_ns - finding.elsewhere_ns)));
  finding.onset = OnsetAt(history, run);
  finding.sentence = DescribeFinding(info, verdict, finding);
}

void CompareWithPast(const trace::CaptureInfo& info, size_t worker, Verdict& verdict) {
  const trace::StepHistory history = HistoryOf(info.workers[worker]);
  const std::vector<StepTimes>& steps = verdict.workers[worker].steps;
  int64_t recorded = 0;
  for (const trace::StepRun& run : history) {
    if (run.start_ns >= steps.front().start_ns) recorded += run.recorded_steps;
  }
  const bool is_recorded = 2 * recorded > std::ssize(steps);
  const std::optional<double> past_ns = PastStepNs(history, steps.front().start_ns, is_recorded);
  // Recording slows steps, so such steps say something only of a job that is always recorded.
  if (!past_ns || (is_recorded && PastStepNs(history, steps.front().start_ns, false))) return;

  std::vector<int64_t> steps_ns;
  steps_ns.reserve(steps.size());
  for (const StepTimes& step : steps) steps_ns.push_back(step.end_ns - step.start_ns);
  const std::vector<double> cut_ns = WithoutSpikes(steps_ns);
  const auto count = static_cast<double>(cut_ns.size());
  const double now_ns = std::reduce(cut_ns.begin(), cut_ns.end()) / count;
  const double chance_ns =
      kChangeDeviations * NoiseOf(cut_ns) / std::sqrt(std::min<double>(count, kStepsInPastBlock));
  const double least_ns = std::max(kLeastSlowdown * *past_ns, chance_ns);
  const std::string past = FormatDuration(std::llround(*past_ns));
  if (now_ns - *past_ns < least_ns) {
    verdict.trend = absl::StrCat("The job has not slowed: in the quickest tenth of the last ",
                                 FormatAge(info.duration_ns - history.front().start_ns),
                                 ", a step took up to ", past, ".");
    return;
  }
  const double excess_ns = now_ns - *past_ns;
  const Onset onset =
      OnsetAt(history, FindOnset(history, &trace::StepRun::ns, now_ns, excess_ns, excess_ns));
  const std::string slowed =
      absl::StrCat(" has slowed from ", past, " to ", FormatDuration(std::llround(now_ns)),
                   " a step, ", DescribeOnset(info, onset));
  int64_t left_ns = std::llround(excess_ns);
  for (const Finding& finding : verdict.findings)
    left_ns -= Lasts(finding) ? finding.cost_ns_per_step : 0;
  // What other findings leave unexplained must be large beside them too, since prices are inexact.
  if (static_cast<double>(left_ns) < std::max(least_ns, excess_ns / 2)) {
    verdict.trend = absl::StrCat("The job", slowed, ".");
    return;
  }
  const Finding slowdown{
      .kind = FindingKind::kSlowdown,
      .where = std::string(trace::kStepName),
      .cost_ns_per_step = left_ns,
      .steps = steps.size(),
      .there_ns = std::llround(now_ns),
      .elsewhere_ns = std::llround(*past_ns),
      .onset = onset,
      .sentence = absl::StrCat("the whole job", slowed, ", and no rank explains ",
                               FormatDuration(left_ns), " of that.")};
  verdict.findings.insert(
      std::ranges::find_if(verdict.findings,
                           [&](const Finding& each) { return each.cost_ns_per_step < left_ns; }),
      slowdown);
  verdict.status = Verdict::Status::kSlow;
}

}  // namespace

std::vector<size_t> ChooseForHistory(const Verdict& verdict) {
  std::vector<size_t> workers;
  if (const std::optional<size_t> first = FirstJudged(verdict)) workers.push_back(*first);
  for (const Finding& finding : verdict.findings) {
    if (Lasts(finding) && std::ranges::count(workers, finding.workers[0]) == 0) {
      workers.push_back(finding.workers[0]);
    }
  }
  return workers;
}

void AddHistory(const trace::CaptureInfo& info, Verdict& verdict) {
  if (verdict.status == Verdict::Status::kHung || verdict.step_numbers.size() < kEnoughSteps)
    return;
  for (Finding& finding : verdict.findings) {
    if (Lasts(finding)) Date(info, verdict, finding);
  }
  if (const std::optional<size_t> first = FirstJudged(verdict))
    CompareWithPast(info, *first, verdict);
}

}  // namespace profctl::analysis
