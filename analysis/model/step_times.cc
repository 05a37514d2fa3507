#include "analysis/model/step_times.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace profctl::analysis {
namespace {

// The time in which collectives hold a worker up.
class HeldTime {
 public:
  HeldTime(const JobModel& model, size_t row) {
    using Form = Collective::Form;
    const WorkerRecords& worker = model.worker(row);
    // Work that goes on beside a collective hides it.
    std::vector<Interval> working;
    const bool has_kernels = model.rows[row].gpu == GpuDetail::kKernels;
    for (const GpuWork& work : worker.gpu_work) {
      if (work.type == GpuWork::Type::kCompute) working.push_back({work.start_ns, work.end_ns});
    }
    for (const Piece& piece : model.rows[row].of(Side::kHost)) {
      const int64_t end_ns = model.graph.time_ns(piece.node);
      if (!has_kernels) working.push_back({end_ns - piece.ns, end_ns});
    }
    std::vector<Interval> waiting = working;
    std::vector<Interval> held = working;
    const int64_t error_ns = model.info().workers[model.grid.workers[row]].clock.error_ns;
    for (const Collective& each : worker.collectives) {
      if (each.form == Form::kAsync && each.wait_end_ns < 0) continue;
      const int64_t all_in_ns = model.matches[each.match].last_start_ns;
      const Interval time{each.form == Form::kAsync ? each.wait_start_ns : each.start_ns,
                          each.form == Form::kQueued ? all_in_ns : each.end_ns};
      held.push_back(time);
      if ((all_in_ns - time.end_ns) / 2 <= error_ns) {
        waiting.push_back({time.start_ns, std::min(all_in_ns, time.end_ns)});
      }
    }
    working_ = Intervals(std::move(working));
    waiting_ = Intervals(std::move(waiting));
    held_ = Intervals(std::move(held));
  }

  StepTimes Split(int64_t from_ns, int64_t to_ns) const {
    const int64_t working_ns = working_.Within(from_ns, to_ns);
    const int64_t waiting_ns = waiting_.Within(from_ns, to_ns) - working_ns;
    const int64_t held_ns = held_.Within(from_ns, to_ns) - working_ns;
    return {from_ns, to_ns, to_ns - from_ns - held_ns, waiting_ns, held_ns - waiting_ns};
  }

 private:
  // Each includes the one before.
  Intervals working_;
  Intervals waiting_;
  Intervals held_;
};

void MoveToGpu(const std::vector<GpuWork>& launched, std::vector<Step>& steps) {
  auto work = launched.begin();
  int64_t done_ns = 0;
  const auto finish_until = [&](int64_t host_ns) {
    for (; work != launched.end() && work->call_ns < host_ns; ++work) {
      done_ns = std::max(done_ns, work->end_ns);
    }
    return done_ns = std::max(done_ns, host_ns);
  };
  for (Step& step : steps) {
    step.start_ns = finish_until(step.start_ns);
    step.end_ns = finish_until(step.end_ns);
  }
}

// Loading counts only while the GPU is idle.
void CountData(const JobModel& model, size_t row, TimeUse& use) {
  std::vector<Interval> parts;
  for (const GpuWork& work : model.worker(row).gpu_work) {
    parts.push_back({work.start_ns, work.end_ns});
  }
  const Intervals busy(std::move(parts));
  for (const NamedSpan& span : DataSpansOf(*model.records, model.grid, row)) {
    const auto step =
        std::ranges::lower_bound(model.grid.steps[row], span.end_ns, {}, &Step::end_ns);
    int64_t& from_ns = span.end_ns > step->start_ns ? use.compute_ns : use.idle_ns;
    const int64_t ns =
        std::min(span.end_ns - span.start_ns - busy.Within(span.start_ns, span.end_ns), from_ns);
    from_ns -= ns;
    use.data_ns += ns;
  }
}

}  // namespace

WorkerSteps MeasureSteps(const JobModel& model, size_t row) {
  const std::vector<GpuWork>& launched = model.worker(row).gpu_work;
  std::vector<Step> steps = model.grid.steps[row];
  if (std::ranges::count(launched, GpuWork::Type::kCommunication, &GpuWork::type) > 0) {
    MoveToGpu(launched, steps);
  }
  const HeldTime held(model, row);
  WorkerSteps measured;
  TimeUse& use = measured.use;
  for (const Step& step : steps) {
    measured.steps.push_back(held.Split(step.start_ns, step.end_ns));
    use.compute_ns += measured.steps.back().own_ns;
  }
  const StepTimes all = held.Split(steps.front().start_ns, steps.back().end_ns);
  use.waiting_ns = all.waiting_ns;
  use.transfer_ns = all.transfer_ns;
  use.idle_ns = all.own_ns - use.compute_ns;
  CountData(model, row, use);
  return measured;
}

}  // namespace profctl::analysis
