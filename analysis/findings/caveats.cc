#include "analysis/findings/caveats.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "analysis/worker_names.h"
#include "base/text.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {
namespace {

constexpr std::string_view kWhatClocksChange =
    ": a rank's own time does not depend on that, but the price and the split into waiting and "
    "transfer do";

std::string AsPercent(double share) { return absl::StrCat(std::llround(100 * share), "%"); }

// The largest error of the clocks that are aligned in that way.
int64_t ClockErrorNs(const JobModel& model, trace::AlignedBy by) {
  int64_t error_ns = 0;
  for (const size_t worker : model.grid.workers) {
    const trace::ClockAlignment& clock = model.info().workers[worker].clock;
    if (model.rows.size() > 1 && clock.by == by) error_ns = std::max(error_ns, clock.error_ns);
  }
  return error_ns;
}

bool LacksPytorchHooks(const JobModel& model) {
  const auto is_partial = [](const trace::SourceInfo& source) {
    return source.name == "pytorch" && source.method != "record_function";
  };
  return std::ranges::any_of(model.grid.workers, [&](size_t worker) {
    return std::ranges::any_of(model.info().workers[worker].sources, is_partial);
  });
}

// Each of these adds its caveat if it applies, and returns whether a culprit could hide behind it.

bool NoteCutStep(const JobModel& model, Verdict& verdict) {
  int64_t whole_ns = 0;
  int64_t cut_ns = 0;
  for (const WorkerRecords& worker : model.records->workers) {
    for (const Step& step : worker.steps) whole_ns = std::max(whole_ns, step.duration_ns());
    if (!worker.steps.empty()) cut_ns = std::max(cut_ns, worker.longest_cut_step_ns);
  }
  const int64_t window_ns = model.info().duration_ns - trace::EarliestStartNs(model.info());
  if (cut_ns / kCutStepFactor <= whole_ns || cut_ns < Scale(window_ns, kCutStepShare)) return false;
  verdict.cut_step_ns = cut_ns;
  verdict.caveats.push_back(absl::StrCat(
      "a step that crosses the capture's edge lasted at least ", FormatDuration(cut_ns),
      ", and is not judged; the job stalled, hung or stopped training"));
  return true;
}

bool NoteWallClock(const JobModel& model, Verdict& verdict) {
  if (model.rows.size() < 2 || !model.grid.has_wall_clock) return false;
  verdict.caveats.push_back(
      absl::StrCat("the error of the hosts' wall clocks is unknown", kWhatClocksChange));
  return true;
}

bool NoteUnseenGpus(const JobModel& model, Verdict& verdict) {
  std::vector<size_t> workers;
  for (size_t row = 0; row < model.rows.size(); ++row) {
    if (model.rows[row].gpu == GpuDetail::kNothing) workers.push_back(model.grid.workers[row]);
  }
  if (workers.empty()) return false;
  verdict.caveats.push_back(absl::StrCat(
      "the capture has no GPU time of ", NameWorkers(model.info(), workers),
      ", so only the hosts are judged; ",
      model.info().imported ? "record the traces with CUDA activity" : "capture again with --gpu"));
  return true;
}

// Whether in most steps all ranks end at about the same moment.
bool RunInLockstep(const JobModel& model) {
  std::vector<int64_t> spreads_ns;
  spreads_ns.reserve(model.grid.columns());
  for (size_t column = 0; column < model.grid.columns(); ++column) {
    const auto end_of = [column](const std::vector<Step>& steps) { return steps[column].end_ns; };
    const auto [first, last] = std::ranges::minmax_element(model.grid.steps, {}, end_of);
    spreads_ns.push_back(end_of(*last) - end_of(*first));
  }
  return Ratio(LowerMedian(std::move(spreads_ns)), model.mean_step_ns) < kLockstep;
}

// A rank that waits where the capture does not show it looks as slow as the one it waits for.
bool NoteUnseenCollectives(const JobModel& model, Verdict& verdict) {
  if (model.rows.size() < 2) return false;
  if (LacksPytorchHooks(model)) {
    verdict.caveats.emplace_back(
        "PyTorch's collectives are missing, so a rank that waits looks like one that works; "
        "capture again once the native callback is built");
    return true;
  }
  if (!model.matches.empty() || !verdict.findings.empty() || !RunInLockstep(model)) return false;
  verdict.caveats.emplace_back(
      "the ranks keep in step, but nothing shows where they wait for each other; mark that with "
      "PROFCTL_COLLECTIVE or profctl.collective");
  return true;
}

bool NoteUnexplainedWaits(const JobModel& model, Verdict& verdict) {
  const double share = model.UnexplainedShare();
  if (share < kUnexplainedWaitShare) return false;
  verdict.caveats.push_back(absl::StrCat(
      "a rank waits for ", AsPercent(std::min(share, 1.0)),
      " of a step for something that is not in the capture; capture all ranks of the job, and "
      "define the members of each group that is not of all"));
  return true;
}

bool NoteGuessedCalls(const JobModel& model, Verdict& verdict) {
  if (!verdict.findings.empty() &&
      std::ranges::any_of(model.records->workers, &WorkerRecords::has_guessed_calls)) {
    verdict.caveats.emplace_back(
        "collectives queue up on their thread and do not say when they were called, so a finding's "
        "cost may be too high and its span wrong");
  }
  return false;
}

bool NotePart(const JobModel& model, Verdict& verdict) {
  constexpr std::string_view kPartWords[] = {"", "first", "slowest", "last"};
  if (model.part == JobModel::Part::kWhole) return false;
  const bool is_slowest = model.part == JobModel::Part::kSlowest;
  verdict.caveats.push_back(absl::StrCat(
      "only the ", kPartWords[static_cast<size_t>(model.part)], " ",
      FormatCount(model.grid.columns()), " steps",
      is_slowest ? absl::StrCat(" in a row, from step ", verdict.step_numbers[0], ",") : "",
      " are judged, to bound memory"));
  return false;
}

constexpr bool (*kCaveats[])(const JobModel&, Verdict&) = {
    NoteCutStep,          NoteWallClock,    NoteUnseenCollectives, NoteUnseenGpus,
    NoteUnexplainedWaits, NoteGuessedCalls, NoteOmissions,         NotePart};

}  // namespace

std::string WhyTooFewSteps(const JobModel& model) {
  const trace::CaptureInfo& info = model.info();
  const size_t columns = model.grid.columns();
  if ((info.categories & trace::kStepCategory) == 0) {
    return "steps were not recorded; leave out --no-step";
  }
  if (info.snapshot && std::ranges::none_of(info.workers, &trace::WorkerInfo::flight_recorder)) {
    return "without the flight recorder, a snapshot can show a hang but not a slow rank";
  }
  const std::string_view longer =
      info.snapshot ? "look further back with --last" : "capture for longer";
  if (model.part != JobModel::Part::kWhole) {
    const bool has_kernels = std::ranges::any_of(
        model.records->workers, [](const WorkerRecords& each) { return !each.gpu_work.empty(); });
    return absl::StrCat("too few steps fit the limit on memory; capture fewer workers",
                        has_kernels ? ", or without --gpu" : "");
  }
  if (columns == 0) {
    return absl::StrCat(
        "there is no whole step; mark steps with PROFCTL_STEP or profctl.step, name "
        "a span with --step-span, or ",
        longer);
  }
  return absl::StrCat("too few steps to ",
                      columns < kFewestSteps ? "judge" : "find anything but a glaring straggler",
                      ": ", columns, " whole on every worker, and it takes ", kEnoughSteps, "; ",
                      longer);
}

bool NoteOmissions(const JobModel& model, Verdict& verdict) {
  const trace::CaptureInfo& info = model.info();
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
  return !omitted.empty();
}

std::optional<std::string> WhyRanksRepeat(const JobModel& model) {
  std::set<std::tuple<std::string_view, std::string_view, int32_t>> ranks;
  for (const size_t index : model.grid.workers) {
    const trace::WorkerInfo& worker = model.info().workers[index];
    if (worker.rank < 0 || ranks.emplace(worker.job, worker.role, worker.rank).second) continue;
    return absl::StrCat("several workers are rank ", worker.rank,
                        ", so they are not one job; name each job with PROFCTL_JOB");
  }
  return std::nullopt;
}

std::optional<std::string> WhyModelFails(const JobModel& model) {
  if (std::optional<std::string> why = WhyRanksRepeat(model)) return why;
  // A callback that was built during the capture shows the waits of only some steps and ranks.
  const auto has_waits = [](const Collective& each) { return each.wait_end_ns >= 0; };
  const bool lacks_hooks = model.rows.size() > 1 && LacksPytorchHooks(model);
  for (size_t row = 0; lacks_hooks && row < model.rows.size(); ++row) {
    if (std::ranges::any_of(model.worker(row).collectives, has_waits)) {
      return "the waits were recorded for only a part of the capture";
    }
  }
  if (const double error = model.ReplayError(); error > kResolution) {
    return absl::StrCat("a replay of the job's waits misses the measured step time by ",
                        AsPercent(std::min(error, 1.0)),
                        "; check that each group has a name of its own, and that its members "
                        "number their collectives alike");
  }
  return std::nullopt;
}

std::optional<std::string> WhyTooSmall(const JobModel& model, int64_t excess_ns, int64_t cost_ns) {
  if (const int64_t error_ns = ClockErrorNs(model, trace::AlignedBy::kPings);
      error_ns >= excess_ns) {
    return absl::StrCat("the clock error is up to ", FormatDuration(error_ns),
                        "; capture from a host that is closer to the job");
  }
  double most_dropped = 0;
  for (const size_t worker : model.grid.workers) {
    const auto dropped = static_cast<double>(model.info().workers[worker].dropped.total());
    const auto kept = static_cast<double>(model.records->workers[worker].events);
    most_dropped = std::max(most_dropped, dropped / (dropped + kept));
  }
  if (most_dropped == 0 || most_dropped < Ratio(cost_ns, model.mean_step_ns)) return std::nullopt;
  return absl::StrCat("a worker dropped ", AsPercent(most_dropped),
                      " of its events; raise PROFCTL_BUFFER_MB, or use --no-kernel");
}

std::optional<std::string> WhyPriceIsUncertain(const JobModel& model, const Finding& finding,
                                               int64_t excess_ns) {
  if (finding.is_lower_bound) {
    return "collectives hide some of a GPU's work, so the price may be too low; --gpu gives all of "
           "it, and names the kernel";
  }
  // Collectives align clocks only to within the waits in them, which a straggler makes as long as
  // its delay.
  const int64_t error_ns = ClockErrorNs(model, trace::AlignedBy::kCollectives);
  if (error_ns < excess_ns / 2) return std::nullopt;
  return absl::StrCat("collectives align the clocks only to within ", FormatDuration(error_ns),
                      kWhatClocksChange);
}

bool AddCaveats(const JobModel& model, Verdict& verdict) {
  bool could_hide = false;
  for (const auto note : kCaveats) could_hide |= note(model, verdict);
  return could_hide;
}

}  // namespace profctl::analysis
