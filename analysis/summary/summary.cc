#include "analysis/summary/summary.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <memory>
#include <numeric>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/findings/diagnosis.h"
#include "analysis/model/build_model.h"
#include "analysis/steps/history.h"
#include "analysis/steps/summary_events.h"
#include "analysis/steps/summary_verdict.h"
#include "analysis/summary/name_budget.h"
#include "analysis/summary/summary_notes.h"
#include "analysis/summary/warm_up.h"
#include "base/status_macros.h"
#include "trace/model/collective.h"
#include "trace/model/gpu.h"
#include "trace/stats/gpu_launches.h"
#include "trace/steps/step_span.h"

namespace profctl::analysis {
namespace {

using trace::Kind;

template <typename Enum>
absl::StatusOr<Enum> ParseWord(std::string_view flag, std::span<const std::string_view> words,
                               std::string_view word) {
  const auto found = std::ranges::find(words, word);
  if (found != words.end()) return static_cast<Enum>(found - words.begin());
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": '", word, "' is not one of ", absl::StrJoin(words, ", ")));
}

void CountStep(const trace::Event& step, int64_t whole_from_ns, WorkerSummary& worker) {
  if (step.cut() || step.start_ns < whole_from_ns) return;
  worker.steps.Add(step.duration_ns());
  if (!step.has_split) return;
  if (!worker.step_split) worker.step_split.emplace();
  worker.step_split->Add(trace::TimeSplit::Of(step));
}

void CountProcessCounter(std::string_view name, const trace::Event& event, WorkerSummary& worker) {
  const std::optional<double> value = event.args.Find<double>(trace::kValueArg);
  if (!value || !std::isfinite(*value)) return;
  constexpr size_t kMaxCounters = 1024;
  if (worker.process_counters.size() >= kMaxCounters && !worker.process_counters.contains(name)) {
    name = trace::OpStats::kOtherNames;
  }
  CounterSummary& counter = worker.process_counters[std::string(name)];
  if (counter.count++ == 0) {
    counter.first_ns = event.start_ns;
    counter.first = counter.min = counter.max = *value;
  }
  counter.last_ns = event.start_ns;
  counter.last = *value;
  counter.min = std::min(counter.min, *value);
  counter.max = std::max(counter.max, *value);
}

void Count(const trace::EventBatch& batch, int64_t whole_from_ns, WorkerSummary& worker) {
  uint64_t not_spans = 0;
  for (const trace::Event& event : batch.events) {
    const trace::Name& name = batch.names[event.name];
    if (name.kind == Kind::kSpan) [[likely]] {
      continue;
    }
    if (trace::IsInstant(name.kind)) ++not_spans;
    if (name.kind == Kind::kCounter || name.kind == Kind::kMarker) {
      ++worker.instants;
    } else if (name.kind == Kind::kSample) {
      ++worker.samples;
    } else if (name.kind == Kind::kProcessCounter) {
      CountProcessCounter(name.text, event, worker);
    } else if (name.kind == Kind::kGpuCounter) {
      AddGpuReading(name.text, event, worker.gpu_readings);
    } else if (name.kind == Kind::kGpuCollective) {
      // Further lanes hold runs that overlap those of the first, such as a batch's other sends.
      if ((batch.tracks[event.track].id >> trace::kLaneShift) % trace::kMaxLanes != 0) continue;
      worker.gpu_collective_ns =
          trace::SaturatingAdd(worker.gpu_collective_ns, event.duration_ns());
    } else if (name.kind == Kind::kStep) {
      CountStep(event, whole_from_ns, worker);
    } else if (name.kind == Kind::kCollective || trace::IsCommunicationKernel(name)) {
      worker.collective_ns = trace::SaturatingAdd(worker.collective_ns, event.duration_ns());
    }
  }
  worker.spans += batch.events.size() - not_spans;
}

void NoteActivity(const trace::EventBatch& batch, Activity& activity) {
  for (const trace::Event& event : batch.events) {
    if (activity == Activity::kStepsOrCollectives) return;
    const Kind kind = batch.names[event.name].kind;
    if (trace::IsInstant(kind) || (event.cut_start && event.cut_end)) continue;
    activity = kind == Kind::kStep || kind == Kind::kCollective || kind == Kind::kGpuCollective
                   ? Activity::kStepsOrCollectives
                   : Activity::kSpans;
  }
}

// Checking the names first spares a walk over the events.
bool MayHave(const trace::EventBatch& batch, Kind kind) {
  return std::ranges::find(batch.names, kind, &trace::Name::kind) != batch.names.end();
}

// The second pass. `allocators` has an entry for each worker.
absl::Status FindMemoryHolders(trace::CaptureReader& reader, std::span<AllocatorStats> allocators) {
  trace::Selection selection;
  for (size_t i = 0; i < allocators.size(); ++i) {
    if (!allocators[i].empty()) selection.workers.push_back(i);
  }
  if (selection.workers.empty()) return absl::OkStatus();
  return reader.Read(selection, [&](const trace::EventBatch& batch) {
    allocators[batch.worker].AddAgain(batch);
    return absl::OkStatus();
  });
}

// From the start of a worker's first GPU work to the end of its last.
struct WorkWindow {
  void Add(const trace::EventBatch& work) {
    for (const trace::Event& event : work.events) {
      from_ns = std::min(from_ns, event.start_ns);
      to_ns = std::max(to_ns, event.end_ns);
    }
  }

  int64_t from_ns = trace::kMaxTimeNs;
  int64_t to_ns = 0;
};

// Other tools' traces reach far past what they record, and that is not idle time.
void NarrowIdleTime(WorkWindow window, const WorkerSteps& judged, int64_t backlog_end_ns,
                    std::span<GpuRow> gpus) {
  if (judged.steps.empty()) return;
  const int64_t ns =
      std::max(window.to_ns, judged.steps.back().end_ns) -
      std::min(window.from_ns, std::max(judged.steps.front().start_ns, backlog_end_ns));
  for (GpuRow& gpu : gpus) gpu.idle_ns = ns - gpu.busy_ns;
}

// The host's time in an op says nothing of how fast its GPU computes.
void RateByKernels(Summary& summary) {
  absl::flat_hash_map<std::string_view, std::pair<double, double>> flops_and_ns;
  for (const RateRow& row : summary.rates) {
    flops_and_ns[row.op].first += row.flops * static_cast<double>(row.count);
    flops_and_ns[row.op].second += static_cast<double>(row.ns);
  }
  for (GroupRow& row : summary.groups) row.flops_per_second.reset();
  for (GroupRow& row : summary.ops) {
    const auto found = flops_and_ns.find(row.times.name);
    row.flops_per_second.reset();
    if (row.flops && found != flops_and_ns.end()) {
      row.flops_per_second = found->second.first * 1e9 / found->second.second;
    }
  }
}

// The model of events has no room for all steps of so many workers. Their step summaries then give
// the verdict, and the events of a few explain it. Returns the model of those few.
absl::StatusOr<JobModel> JudgeLargeCapture(trace::CaptureReader& reader,
                                           std::unique_ptr<Records> records,
                                           std::span<const Activity> activity, Verdict& verdict) {
  constexpr size_t kExplainedWorkers = 32;
  verdict = JudgeSummaries(BuildSummaryModel(reader.info(), JudgedSteps::kAll));
  ASSIGN_OR_RETURN(JobModel model, BuildModelOf(ChooseForDetail(verdict, kExplainedWorkers), reader,
                                                std::move(records)));
  ASSIGN_OR_RETURN(const Verdict detail, Diagnose(model, activity, reader));
  std::vector<size_t> same(activity.size());
  std::iota(same.begin(), same.end(), 0);
  AddDetail(reader.info(), detail, same, verdict);
  return model;
}

// Summaries have no GPU time, so a part of a GPU job's events says more than they do.
bool NeedsSummaries(const Records& records, const SummaryOptions& options) {
  const auto is_cut = [](const WorkerRecords& each) {
    return each.kept_until_ns != trace::kMaxTimeNs;
  };
  const auto shows_gpu = [](const WorkerRecords& each) {
    return each.gpu_detail() > GpuDetail::kNothing;
  };
  const auto has_summaries = [](const trace::WorkerInfo& each) {
    return each.status != trace::WorkerStatus::kOk || !each.step_summaries.empty();
  };
  const auto has_enough = [](const WorkerRecords& each) {
    return each.steps.size() > kEnoughSteps;
  };
  return !options.step_span && options.skip_steps == 0 && records.info.steps_asked == 0 &&
         std::ranges::any_of(records.workers, is_cut) &&
         std::ranges::all_of(records.info.workers, has_summaries) &&
         !(std::ranges::any_of(records.workers, shows_gpu) &&
           std::ranges::any_of(records.workers, has_enough));
}

// Fills in all but the verdict and what `per_step` has yet to finish.
void TabulateSteps(const SummaryModel& built, PerStepStats& per_step, Summary& summary) {
  const SummaryOptions& options = summary.options;
  SpanGroups ops(GroupBy::kOp);
  SpanGroups groups(options.group_by);
  SummaryEvents events(built);
  for (size_t row = 0; row < built.rows.size(); ++row) {
    const trace::EventBatch& batch = events.AsMeasured(row);
    Count(batch, 0, summary.workers[batch.worker]);
    summary.workers[batch.worker].spans = 0;
    ops.Add(batch);
    per_step.Add(batch);
    if (options.group_by != GroupBy::kOp) groups.Add(batch);
  }
  summary.ops = ops.Rows(options.sort);
  summary.groups = groups.Rows(options.sort);
}

Summary JudgeSteps(trace::CaptureInfo info, const SummaryOptions& options, bool with_tables) {
  AddOpenPhases(info);
  Summary summary{.info = std::move(info), .options = options};
  summary.workers.resize(summary.info.workers.size());
  const SummaryModel built = BuildSummaryModel(summary.info, JudgedSteps::kSinceLastChange);
  PerStepStats per_step(summary.info);
  std::future<void> tables;
  if (with_tables) tables = std::async([&] { TabulateSteps(built, per_step, summary); });
  summary.verdict = JudgeSummaries(built);
  AddHangs(summary.info, {}, summary.verdict);
  if (summary.verdict.status == Verdict::Status::kHung) summary.verdict.account = {};
  if (with_tables) {
    tables.get();
    summary.per_step = per_step.Finish(summary.verdict);
  }
  AddLossesAndNotes({}, summary);
  return summary;
}

}  // namespace

Summary SummarizeSteps(trace::CaptureInfo info, const SummaryOptions& options) {
  return JudgeSteps(std::move(info), options, /*with_tables=*/true);
}

Summary JudgeSteps(trace::CaptureInfo info) {
  return JudgeSteps(std::move(info), {}, /*with_tables=*/false);
}

absl::StatusOr<SummaryOptions> ParseSummaryOptions(std::string_view group_by,
                                                   std::string_view sort) {
  ASSIGN_OR_RETURN(const GroupBy grouping,
                   ParseWord<GroupBy>("--group-by", kGroupByNames, group_by));
  ASSIGN_OR_RETURN(const SortBy order, ParseWord<SortBy>("--sort", kSortByNames, sort));
  return SummaryOptions{grouping, order};
}

absl::StatusOr<Summary> Summarize(trace::CaptureReader& reader, const SummaryOptions& options) {
  if (reader.info().only_summaries) {
    if (options.step_span || options.skip_steps > 0) {
      return absl::InvalidArgumentError(
          "--step-span and --skip-steps need events, and this file has only step summaries");
    }
    Summary summary = SummarizeSteps(reader.info(), options);
    AddHistory(summary.info, summary.verdict);
    return summary;
  }
  if (options.step_span) RETURN_IF_ERROR(trace::TakeSpanForSteps(*options.step_span, reader));
  RETURN_IF_ERROR(SkipSteps(options.skip_steps, reader));
  Summary summary{.options = options};
  summary.workers.resize(reader.info().workers.size());
  SpanGroups ops(GroupBy::kOp);
  SpanGroups groups(options.group_by);
  FunctionStats functions;
  auto records = std::make_unique<Records>(reader.info());
  PerStepStats per_step(reader.info());
  std::vector<AllocatorStats> allocators(summary.workers.size());
  std::vector<Activity> activity(summary.workers.size());
  trace::GpuLaunches launches(reader.info());
  GpuStats gpus(reader.info());
  OpRates rates(reader.info());
  std::vector<WorkWindow> work_windows(summary.workers.size());
  const auto add_work = [&](const trace::EventBatch& work, std::span<const trace::Launch> links) {
    gpus.Add(work, links);
    rates.AddGpuWork(work, links);
    work_windows[work.worker].Add(work);
    records->AddGpuWork(work, links);
  };
  NameBudget names(summary.workers.size());
  absl::Status read = reader.Read({}, [&](const trace::EventBatch& decoded) {
    const trace::EventBatch& batch = names.Fit(decoded);
    Count(batch, reader.info().workers[batch.worker].whole_from_ns, summary.workers[batch.worker]);
    NoteActivity(batch, activity[batch.worker]);
    ops.Add(batch);
    records->Add(batch);
    per_step.Add(batch);
    rates.Add(batch);
    launches.Add(batch, add_work);
    if (options.group_by != GroupBy::kOp) groups.Add(batch);
    if (MayHave(batch, Kind::kSample)) functions.Add(batch);
    if (MayHave(batch, Kind::kAllocation)) allocators[batch.worker].Add(batch);
    return absl::OkStatus();
  });
  if (read.ok()) read = FindMemoryHolders(reader, allocators);
  RETURN_IF_ERROR(read);
  launches.Finish(add_work);
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    summary.workers[i].allocators = allocators[i].Rows();
    summary.workers[i].gpus = gpus.Devices(i);
    // The runs on the GPU are the same collectives as the host's spans and the kernels.
    summary.workers[i].collective_ns =
        std::max(summary.workers[i].collective_ns, summary.workers[i].gpu_collective_ns);
  }
  summary.kernels = gpus.Kernels();
  summary.rates = rates.Rows(*records);
  const bool uses_gpu = std::ranges::any_of(records->workers, [](const WorkerRecords& worker) {
    return worker.gpu_detail() != GpuDetail::kUnused;
  });
  summary.info = reader.info();
  const bool is_large = NeedsSummaries(*records, options);
  ASSIGN_OR_RETURN(const JobModel model, is_large ? JudgeLargeCapture(reader, std::move(records),
                                                                      activity, summary.verdict)
                                                  : BuildModel(reader, std::move(records)));
  if (!is_large) {
    ASSIGN_OR_RETURN(summary.verdict, Diagnose(model, activity, reader));
  }
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    NarrowIdleTime(work_windows[i], summary.verdict.workers[i],
                   model.records->workers[i].UnseenBacklogEndNs(), summary.workers[i].gpus);
  }
  summary.stacks = GroupStacks(summary.info, summary.verdict);
  summary.per_step = per_step.Finish(summary.verdict);
  summary.ops = ops.Rows(options.sort);
  summary.groups = groups.Rows(options.sort);
  if (uses_gpu) RateByKernels(summary);
  summary.bandwidths = MeasureBusBandwidth(model);
  summary.functions = functions.Rows();
  AddLossesAndNotes(names.Exceeded(), summary);
  if (options.skip_steps > 0) {
    const bool is_empty = std::ranges::all_of(
        summary.workers, [](const WorkerSummary& each) { return each.steps.count() == 0; });
    summary.notes.insert(
        summary.notes.begin(),
        absl::StrCat("--skip-steps left out each worker's first ", options.skip_steps,
                     is_empty ? " steps, and none remains" : " steps"));
  }
  if (options.step_span) {
    summary.notes.insert(summary.notes.begin(), absl::StrCat("--step-span took each `",
                                                             *options.step_span, "` for a step"));
  }
  return summary;
}

Summary SummarizeFailure(std::vector<trace::WorkerInfo> workers, std::string cause) {
  Summary summary{.info = {.workers = std::move(workers)}};
  summary.workers.resize(summary.info.workers.size());
  summary.verdict.workers.resize(summary.info.workers.size());
  summary.losses = trace::ListLosses(summary.info);
  summary.losses.push_back(std::move(cause));
  return summary;
}

}  // namespace profctl::analysis
