#include "analysis/verdict/judge.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/verdict/explain.h"
#include "analysis/verdict/gpu_steps.h"
#include "analysis/verdict/late_ends.h"
#include "analysis/verdict/milestones.h"
#include "analysis/verdict/pricing.h"
#include "analysis/verdict/quantiles.h"
#include "analysis/verdict/schedule.h"
#include "analysis/verdict/sentences.h"
#include "analysis/verdict/step_grid.h"
#include "analysis/verdict/suspects.h"
#include "analysis/verdict/unmarked_waits.h"
#include "analysis/worker_names.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {
namespace {

constexpr std::string_view kWhatClocksChange =
    ": a rank's own time does not depend on that, but the price and the split into waiting and "
    "transfer do";

// How large an effect the capture's own faults could make or hide.
class MeasurementError {
 public:
  MeasurementError(const Milestones& milestones, const StepGrid& grid, int64_t step_ns)
      : step_ns_(step_ns) {
    for (const size_t worker : grid.workers) {
      const trace::WorkerInfo& info = milestones.info.workers[worker];
      int64_t& error_ns = info.clock.by == trace::AlignedBy::kPings ? clock_error_ns_ : slack_ns_;
      if (grid.rows() > 1 && info.clock.by != trace::AlignedBy::kWallClock) {
        error_ns = std::max(error_ns, info.clock.error_ns);
      }
      const auto dropped = static_cast<double>(info.dropped.total());
      dropped_ = std::max(
          dropped_, dropped / (dropped + static_cast<double>(milestones.workers[worker].events)));
    }
  }

  // Why a delay of `excess_ns`, which costs `cost_ns` a step, cannot be told from them.
  std::optional<std::string> About(int64_t excess_ns, int64_t cost_ns) const {
    if (clock_error_ns_ >= excess_ns) {
      return absl::StrCat("the clock error is up to ", FormatDuration(clock_error_ns_),
                          "; capture from a host that is closer to the job");
    }
    if (dropped_ < Ratio(cost_ns, step_ns_)) return std::nullopt;
    return absl::StrCat("a worker dropped ", std::llround(100 * dropped_),
                        "% of its events; raise PROFCTL_BUFFER_MB, or use --no-kernel");
  }

  // Collectives align clocks only to within the waits in them, which a straggler makes as long as
  // its delay. That is no reason to doubt the delay, which is measured on one clock.
  std::optional<std::string> AboutPrice(int64_t excess_ns) const {
    if (slack_ns_ < excess_ns / 2) return std::nullopt;
    return absl::StrCat("collectives align the clocks only to within ", FormatDuration(slack_ns_),
                        kWhatClocksChange);
  }

 private:
  int64_t step_ns_;
  int64_t clock_error_ns_ = 0;
  int64_t slack_ns_ = 0;
  double dropped_ = 0;
};

std::string WhyTooFew(const trace::CaptureInfo& info, const StepGrid& grid) {
  if ((info.categories & trace::kStepCategory) == 0) {
    return "steps were not recorded; leave out --no-step";
  }
  if (info.snapshot && std::ranges::none_of(info.workers, &trace::WorkerInfo::flight_recorder)) {
    return "without the flight recorder, a snapshot can show a hang but not a slow rank";
  }
  const std::string_view longer =
      info.snapshot ? "look further back with --last" : "capture for longer";
  if (grid.is_shortened) {
    return "too few steps fit the limit on memory; capture fewer workers, or without --gpu";
  }
  if (grid.columns() == 0) {
    return absl::StrCat("there is no whole step; mark steps with PROFCTL_STEP or profctl.step, or ",
                        longer);
  }
  return absl::StrCat(
      "too few steps to ",
      grid.columns() < kFewestSteps ? "judge" : "find anything but a glaring straggler", ": ",
      grid.columns(), " whole on every worker, and it takes ", kEnoughSteps, "; ", longer);
}

void Describe(const Milestones& milestones, Schedule& schedule, const std::vector<Peers>& groups,
              Verdict& verdict) {
  const StepGrid& grid = schedule.grid();
  std::vector<WorkerSteps> times = schedule.TakeTimes();
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const size_t row : groups[group]) times[row].peers = group;
  }
  for (size_t row = 0; row < grid.rows(); ++row) {
    TimeUse& use = times[row].use;
    for (const DataSpan& span : DataSpansOf(milestones, grid, row)) {
      const auto step = std::ranges::lower_bound(grid.steps[row], span.end_ns, {}, &Step::end_ns);
      int64_t& from_ns = span.end_ns > step->start_ns ? use.compute_ns : use.idle_ns;
      const int64_t ns = std::min(span.end_ns - span.start_ns, from_ns);
      from_ns -= ns;
      use.data_ns += ns;
    }
    verdict.workers[grid.workers[row]] = std::move(times[row]);
  }
  const auto duration = [](const Step& step) { return step.end_ns - step.start_ns; };
  for (const Step& step : grid.steps[0]) verdict.step_numbers.push_back(step.number);
  verdict.worst_step =
      std::ranges::max_element(grid.steps[0], {}, duration) - grid.steps[0].begin();
  verdict.mean_step_ns = schedule.mean_step_ns();
}

// Returns whether there is one.
bool NoteCutStep(const Milestones& milestones, Verdict& verdict) {
  int64_t whole_ns = 0;
  int64_t cut_ns = 0;
  for (const WorkerMilestones& worker : milestones.workers) {
    for (const Step& step : worker.steps) {
      whole_ns = std::max(whole_ns, step.end_ns - step.start_ns);
    }
    if (!worker.steps.empty()) cut_ns = std::max(cut_ns, worker.longest_cut_step_ns);
  }
  const int64_t window_ns = milestones.info.duration_ns - trace::EarliestStartNs(milestones.info);
  if (cut_ns / 3 <= whole_ns || cut_ns < window_ns / 10) return false;
  verdict.cut_step_ns = cut_ns;
  verdict.caveats.push_back(absl::StrCat(
      "a step that crosses the capture's edge lasted at least ", FormatDuration(cut_ns),
      ", and is not judged; the job stalled, hung or stopped training"));
  return true;
}

// Returns whether there is one.
bool NoteWallClock(const StepGrid& grid, Verdict& verdict) {
  if (grid.rows() < 2 || !grid.has_wall_clock) return false;
  verdict.caveats.push_back(
      absl::StrCat("the error of the hosts' wall clocks is unknown", kWhatClocksChange));
  return true;
}

// Returns whether a culprit could be among those who are left out.
bool NoteOmissions(const trace::CaptureInfo& info, const StepGrid& grid, Verdict& verdict) {
  std::vector<size_t> omitted;
  for (size_t i = 0; i < info.workers.size(); ++i) {
    const bool matters =
        info.workers[i].rank >= 0 || info.workers[i].status != trace::WorkerStatus::kOk;
    if (matters && verdict.workers[i].steps.empty()) omitted.push_back(i);
  }
  if (!omitted.empty()) {
    verdict.caveats.push_back(
        absl::StrCat("there are too few steps of ", NameWorkers(info, omitted), " to judge by"));
  }
  if (!trace::ListAbsentRanks(info.workers).empty()) {
    verdict.caveats.emplace_back("ranks that are not in the capture are not judged");
  }
  if (grid.is_shortened || grid.lacks_beginning) {
    verdict.caveats.push_back(absl::StrCat(grid.is_shortened ? "only the first " : "only the last ",
                                           FormatCount(grid.columns()),
                                           " steps are judged, to bound memory"));
  }
  return !omitted.empty();
}

}  // namespace

Judge::Judge(const trace::CaptureInfo& info) : milestones_(std::make_unique<Milestones>(info)) {}
Judge::~Judge() = default;

void Judge::Add(const trace::EventBatch& batch) { milestones_->Add(batch); }

void Judge::AddGpuWork(const trace::EventBatch& work, std::span<const trace::Launch> launches) {
  milestones_->AddGpuWork(work, launches);
}

absl::StatusOr<Verdict> Judge::Conclude(trace::CaptureReader& reader) {
  Milestones& milestones = *milestones_;
  const trace::CaptureInfo& info = milestones.info;
  MoveToGpus(milestones);
  const StepGrid grid = AlignSteps(milestones);
  Verdict verdict;
  verdict.workers.resize(info.workers.size());
  const bool is_short = grid.columns() < kEnoughSteps;
  if (is_short) verdict.caveats.push_back(WhyTooFew(info, grid));
  if (grid.columns() == 0) return verdict;

  const bool is_unmarked = std::ranges::all_of(
      grid.workers, [&](size_t worker) { return milestones.workers[worker].collectives.empty(); });
  if (is_unmarked && grid.rows() > 1) {
    RETURN_IF_ERROR(InferWaits(reader, grid, milestones));
  }
  TrimLateEnds(grid, milestones);
  Schedule schedule(milestones, grid);
  const std::vector<Peers> groups = GroupPeers(info, schedule);
  Describe(milestones, schedule, groups, verdict);
  if (grid.columns() < kFewestSteps) return verdict;

  std::vector<Suspect> suspects = FindSuspects(milestones, schedule, groups);
  DropCheap(schedule, suspects);
  RETURN_IF_ERROR(Explain(reader, milestones, schedule, suspects));

  const MeasurementError measurement_error(milestones, grid, verdict.mean_step_ns);
  bool is_unsure = is_short;
  for (auto& [finding, alone_ns, excess_ns] : Price(schedule, std::move(suspects))) {
    if (const std::optional<std::string> why = measurement_error.About(excess_ns, alone_ns)) {
      verdict.caveats.push_back(absl::StrCat(NameWorkers(info, finding.workers), " may cost ",
                                             FormatDuration(alone_ns), " a step, but ", *why));
      is_unsure = true;
      continue;
    }
    if (const auto why = measurement_error.AboutPrice(excess_ns); why && verdict.findings.empty()) {
      verdict.caveats.push_back(*why);
    }
    finding.sentence = DescribeFinding(info, verdict, finding, alone_ns);
    verdict.findings.push_back(std::move(finding));
  }
  const int64_t least_ns = std::max<int64_t>(Scale(verdict.mean_step_ns, 0.05), 1);
  if (const auto why = measurement_error.About(least_ns, least_ns);
      why && !is_unsure && verdict.findings.empty()) {
    verdict.caveats.push_back(
        absl::StrCat("a delay of 5% of a step could go unseen, because ", *why));
    is_unsure = true;
  }
  is_unsure |= NoteCutStep(milestones, verdict);
  is_unsure |= NoteWallClock(grid, verdict);
  is_unsure |= NoteOmissions(info, grid, verdict);
  if (!verdict.findings.empty()) {
    verdict.status = Verdict::Status::kSlow;
    verdict.worst_step = verdict.findings[0].worst_step;
  } else if (!is_unsure) {
    verdict.status = Verdict::Status::kHealthy;
  }
  return verdict;
}

}  // namespace profctl::analysis
