#include "analysis/model/build_model.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/model/blocking_collectives.h"
#include "analysis/model/collective_lanes.h"
#include "analysis/model/gpu_collectives.h"
#include "analysis/model/joins.h"
#include "analysis/model/kernel_lanes.h"
#include "analysis/model/slowest_stretch.h"
#include "analysis/model/unmarked_collectives.h"
#include "analysis/model/waits.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "base/status_macros.h"

namespace profctl::analysis {
namespace {

void SortCollectives(WorkerRecords& worker) {
  using Form = Collective::Form;
  std::ranges::stable_sort(worker.collectives, {}, &Collective::call_ns);
  const Collective* before = nullptr;
  for (Collective& each : worker.collectives) {
    const bool is_beside = !worker.steps_on_lane && !worker.WorksOnSteps(each.tid);
    if (each.form == Form::kBlocking && (is_beside || each.cut_end)) each.form = Form::kAsync;
    if (each.form != Form::kAsync) continue;
    // A backend's thread may start a collective the moment that the one before is done, and not say
    // when it was asked for. That was some time since the one before was.
    const int64_t pause_ns = before != nullptr ? each.call_ns - before->end_ns : -1;
    if (!each.has_call_time && !each.caller_waits && pause_ns >= 0 && pause_ns <= kBackToBackNs) {
      each.call_ns = each.start_ns = before->call_ns;
      worker.has_guessed_calls = true;
    }
    before = &each;
  }
  std::ranges::stable_sort(worker.collectives, {}, &Collective::call_ns);
}

StepGrid LineUp(Records& records) {
  for (size_t i = 0; i < records.workers.size(); ++i) {
    std::ranges::stable_sort(records.workers[i].steps, {}, &Step::end_ns);
    std::ranges::sort(records.workers[i].wall_samples, {}, &WallSample::time_ns);
    SortCollectives(records.workers[i]);
    ResolveGpuCollectives(i, records);
  }
  return AlignSteps(records);
}

absl::StatusOr<std::unique_ptr<Records>> ReadFrom(trace::CaptureReader& reader,
                                                  const trace::Selection& selection,
                                                  std::unique_ptr<Records> whole) {
  auto records = std::make_unique<Records>(reader.info(), selection.workers);
  std::vector<int64_t> cut_steps_ns;
  for (size_t i = 0; i < whole->workers.size(); ++i) {
    cut_steps_ns.push_back(whole->workers[i].longest_cut_step_ns);
    records->workers[i].uses_cuda = whole->workers[i].uses_cuda;
  }
  whole.reset();
  trace::GpuLaunches launches(reader.info());
  const auto add_work = [&](const trace::EventBatch& work, std::span<const trace::Launch> links) {
    records->AddGpuWork(work, links);
  };
  RETURN_IF_ERROR(reader.Read(selection, [&](const trace::EventBatch& batch) {
    records->Add(batch);
    launches.Add(batch, add_work);
    return absl::OkStatus();
  }));
  launches.Finish(add_work);
  for (size_t i = 0; i < cut_steps_ns.size(); ++i) {
    records->workers[i].longest_cut_step_ns = cut_steps_ns[i];
  }
  return records;
}

// By how much two workers' times of one moment may differ.
int64_t ClockErrorNs(const JobModel& model) {
  int64_t error_ns = 0;
  for (const size_t worker : model.grid.workers) {
    error_ns = std::max(error_ns, model.info().workers[worker].clock.error_ns);
  }
  return 2 * std::min(error_ns, trace::kMaxTimeNs / 4);
}

std::vector<RowTransfer> TransfersOfMiddleStep(const JobModel& model, size_t row) {
  const Interval step = model.HostTime({row, model.grid.columns() / 2});
  const std::vector<Collective>& all = model.worker(row).collectives;
  std::vector<RowTransfer> transfers;
  for (auto each = std::ranges::lower_bound(all, step.start_ns, {}, &Collective::call_ns);
       each != all.end() && each->call_ns < step.end_ns; ++each) {
    if (!model.records->channels[each->channel].is_transfer) continue;
    transfers.push_back({each->channel, each->sends});
  }
  return transfers;
}

void BuildGraph(JobModel& model) {
  Graph& graph = model.graph;
  Joins joins;
  model.rows.resize(model.grid.rows());
  for (size_t row = 0; row < model.rows.size(); ++row) {
    model.rows[row].gpu = model.worker(row).gpu_detail();
    model.rows[row].transfers = TransfersOfMiddleStep(model, row);
    const std::vector<NodeId> lasts = model.rows[row].gpu == GpuDetail::kKernels
                                          ? AddKernelLanes(row, model, joins)
                                          : AddCollectiveLanes(row, model, joins);
    const auto time_ns = [&graph](NodeId node) { return graph.time_ns(node); };
    model.rows[row].finish = graph.Add(time_ns(std::ranges::max(lasts, {}, time_ns)));
    for (const NodeId last : lasts) graph.Depend(model.rows[row].finish, last);
  }
  const int64_t error_ns = ClockErrorNs(model);
  joins.Connect(error_ns, graph);
  model.Seal(model.grid.has_wall_clock ? trace::kMaxTimeNs : error_ns + kGpuLatencyNs);
}

// A host may be further ahead of its GPU at the end than at the start, so the GPU's time counts.
void MeasureMeanStep(JobModel& model) {
  std::vector<std::pair<int64_t, size_t>> spans_ns;  // With their rows.
  spans_ns.reserve(model.rows.size());
  for (size_t row = 0; row < model.rows.size(); ++row) {
    const std::vector<Step>& steps = model.grid.steps[row];
    const WorkerRecords& worker = model.worker(row);
    const auto done_ns = [&worker](int64_t host_ns) {
      int64_t ns = std::max(host_ns, worker.UnseenBacklogEndNs());
      for (const GpuWork& work : worker.gpu_work) {
        if (work.call_ns < host_ns) ns = std::max(ns, work.end_ns);
      }
      for (const Collective& each : worker.collectives) {
        if (each.form == Collective::Form::kOnGpu && each.call_ns < host_ns) {
          ns = std::max(ns, each.end_ns);
        }
      }
      return ns;
    };
    spans_ns.emplace_back(done_ns(steps.back().end_ns) - done_ns(steps.front().start_ns), row);
  }
  std::ranges::sort(spans_ns);
  const auto [span_ns, row] = spans_ns[spans_ns.size() / 2];
  model.mean_step_ns = span_ns / static_cast<int64_t>(model.grid.columns());
  model.typical_row = row;
}

}  // namespace

absl::StatusOr<JobModel> BuildModelOf(std::vector<size_t> workers, trace::CaptureReader& reader,
                                      std::unique_ptr<Records> whole) {
  ASSIGN_OR_RETURN(auto records, ReadFrom(reader, {std::move(workers)}, std::move(whole)));
  return BuildModel(reader, std::move(records));
}

absl::StatusOr<JobModel> BuildModel(trace::CaptureReader& reader,
                                    std::unique_ptr<Records> records) {
  JobModel model{.records = std::move(records)};
  model.grid = LineUp(*model.records);
  if (model.grid.until_ns != trace::kMaxTimeNs) {
    model.part = JobModel::Part::kFirst;
    if (const std::optional<int64_t> from_ns = FindStretch(*model.records, model.grid.until_ns)) {
      const trace::Selection stretch{model.records->chosen, *from_ns};
      ASSIGN_OR_RETURN(model.records, ReadFrom(reader, stretch, std::move(model.records)));
      model.grid = LineUp(*model.records);
      model.part = reader.info().snapshot ? JobModel::Part::kLast : JobModel::Part::kSlowest;
    }
  }
  const StepGrid& grid = model.grid;
  if (grid.columns() == 0) return model;

  // A job that uses GPUs waits on them, where the host's spans do not show it.
  const bool is_unmarked = std::ranges::all_of(grid.workers, [&](size_t index) {
    const WorkerRecords& worker = model.records->workers[index];
    return worker.collectives.empty() && worker.gpu_detail() != GpuDetail::kNothing;
  });
  if (is_unmarked && grid.rows() > 1) {
    RETURN_IF_ERROR(InferCollectives(reader, grid, *model.records));
  }
  model.matches = MatchCollectives(grid, *model.records);
  MarkBlockingCollectives(grid, model.matches, *model.records);
  RETURN_IF_ERROR(ResolveWaits(reader, grid, model.matches, *model.records));
  BuildGraph(model);
  MeasureMeanStep(model);
  return model;
}

}  // namespace profctl::analysis
