#include "analysis/steps/summary_caveats.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "analysis/findings/caveats.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "analysis/worker_names.h"
#include "base/text.h"
#include "trace/model/gpu.h"

namespace profctl::analysis {
namespace {

constexpr std::string_view kLookCloser = "; --detail or a capture would decide";

using RowValue = absl::FunctionRef<int64_t(const SummaryRow&)>;

// Those whose value is at least `least` above that of their median peer.
std::vector<size_t> WorkersAbove(const SummaryModel& built, RowValue value, int64_t least) {
  std::vector<size_t> workers;
  for (const Peers& peers : built.groups) {
    std::vector<int64_t> values;
    values.reserve(peers.rows.size());
    for (const size_t row : peers.rows) values.push_back(value(built.rows[row]));
    const int64_t usual = LowerMedian(values);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] - usual >= least) workers.push_back(built.model.grid.workers[peers.rows[i]]);
    }
  }
  return workers;
}

bool AddSuspects(const SummaryModel& built, const std::vector<size_t>& workers,
                 std::string_view before, std::string_view after, Verdict& verdict) {
  if (workers.empty()) return false;
  verdict.caveats.push_back(
      absl::StrCat(before, NameWorkers(built.model.info(), workers), after, kLookCloser));
  std::ranges::copy(workers, std::back_inserter(verdict.suspects));
  return true;
}

// Each of these adds its caveat if it applies, and returns whether a culprit could hide behind it.

bool NoteGpus(const SummaryModel& built, Verdict& verdict) {
  if (std::ranges::count(built.model.rows, GpuDetail::kNothing, &Row::gpu) == 0) return false;
  const auto is_throttled = [](const SummaryRow& row) {
    return (row.gpu.throttle_reasons & trace::kSlowingThrottleReasons) != 0 ? 1 : 0;
  };
  AddSuspects(built, WorkersAbove(built, is_throttled, 1), "the GPU of ",
              " is throttled, and most others are not", verdict);
  if (verdict.findings.empty()) {
    const int64_t least_ns = Scale(built.model.mean_step_ns, kUnseenWaitShare) + 1;
    const auto loading_ns = [](const SummaryRow& row) {
      return row.measured.use.data_ns / std::ssize(row.steps);
    };
    AddSuspects(built, WorkersAbove(built, loading_ns, least_ns), "loading takes longer on ",
                " than elsewhere, but the GPU may hide that", verdict);
  }
  verdict.caveats.push_back(
      absl::StrCat("step summaries have no GPU time, so only the hosts are judged", kLookCloser));
  return true;
}

// The rank that comes last has the shortest collectives.
bool NoteUnseenWaits(const SummaryModel& built, Verdict& verdict) {
  if (!verdict.findings.empty()) return false;
  const int64_t least_ns = Scale(built.model.mean_step_ns, kUnseenWaitShare) + 1;
  const auto negated_ns = [](const SummaryRow& row) { return -row.unseen_wait_ns; };
  return AddSuspects(built, WorkersAbove(built, negated_ns, least_ns), "others may wait for ",
                     " where summaries do not show it", verdict);
}

bool NoteNoCollectives(const SummaryModel& built, Verdict& verdict) {
  if (built.rows.size() < 2 || std::ranges::any_of(built.rows, &SummaryRow::has_collectives)) {
    return false;
  }
  const auto [quickest_ns, slowest_ns] = std::ranges::minmax(
      built.rows | std::views::transform([](const SummaryRow& row) {
        return row.measured.steps.back().end_ns - row.measured.steps[0].start_ns;
      }));
  const int64_t leeway_ns = Scale(quickest_ns, kSamePace) + built.model.mean_step_ns;
  if (!verdict.findings.empty() || slowest_ns - quickest_ns > leeway_ns) return false;
  verdict.caveats.emplace_back(
      "the ranks keep in step, but nothing shows where they wait for each other; mark that with "
      "PROFCTL_COLLECTIVE or profctl.collective, or wait until PyTorch's native callback is built");
  return true;
}

bool NoteCutShort(const SummaryModel& built, Verdict& verdict) {
  if (built.is_cut_short) {
    verdict.caveats.push_back(absl::StrCat("only the last ",
                                           FormatCount(built.model.grid.columns()),
                                           " steps are judged, to bound memory"));
  }
  return false;
}

}  // namespace

std::optional<std::string> WhySummariesFail(const SummaryModel& built) {
  if (built.model.grid.columns() < kEnoughSteps) {
    return built.model.grid.columns() == 0
               ? "no worker has finished a step; mark steps with PROFCTL_STEP or profctl.step"
               : absl::StrCat("too few steps to judge: ", built.model.grid.columns(),
                              " on every worker, and it takes ", kEnoughSteps);
  }
  if (std::optional<std::string> why = WhyRanksRepeat(built.model)) return why;
  for (const Peers& peers : built.groups) {
    std::vector<size_t> unhooked;
    for (const size_t row : peers.rows) {
      if (!built.rows[row].has_collectives) unhooked.push_back(built.model.grid.workers[row]);
    }
    if (unhooked.empty() || unhooked.size() == peers.rows.size()) continue;
    return absl::StrCat("no collectives are seen on ", NameWorkers(built.model.info(), unhooked),
                        ", unlike on the others, so waiting would look like work; PyTorch's native "
                        "callback may still be building there");
  }
  if (built.replay_error <= kResolution) return std::nullopt;
  return absl::StrCat("the ranks do not wait for each other in every step", kLookCloser);
}

bool IsSurelyTheHosts(const Finding& finding) {
  const SpanRole role = RoleOf(trace::Name{trace::Kind::kPhase, finding.where});
  if (role == SpanRole::kData || role == SpanRole::kCheckpoint) return true;
  // CUDA spins while it waits, and the backward pass runs on another thread.
  return finding.cause == Cause::kGc ||
         ((finding.cause == Cause::kBlocked || finding.cause == Cause::kPreempted) &&
          finding.where != "backward" && finding.where != trace::kStepName);
}

bool AddSummaryCaveats(const SummaryModel& built, Verdict& verdict) {
  bool could_hide = NoteOmissions(built.model, verdict);
  for (const auto note : {NoteGpus, NoteUnseenWaits, NoteNoCollectives, NoteCutShort}) {
    could_hide |= note(built, verdict);
  }
  return could_hide;
}

}  // namespace profctl::analysis
