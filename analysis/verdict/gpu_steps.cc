#include "analysis/verdict/gpu_steps.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "analysis/verdict/quantiles.h"

namespace profctl::analysis {
namespace {

using Type = GpuWork::Type;

// The stretches in which some of the work ran.
class BusyTime {
 public:
  BusyTime(std::span<const GpuWork> all, bool (*counts)(Type)) {
    std::vector<std::pair<int64_t, int64_t>> times;
    for (const GpuWork& work : all) {
      if (counts(work.type)) times.emplace_back(work.start_ns, work.end_ns);
    }
    std::ranges::sort(times);
    for (const auto& [start_ns, end_ns] : times) {
      if (runs_.empty() || start_ns > runs_.back().end_ns) {
        runs_.push_back({start_ns, end_ns, Until(start_ns)});
      }
      runs_.back().end_ns = std::max(runs_.back().end_ns, end_ns);
    }
  }

  int64_t Until(int64_t ns) const {
    const Run* run = Before(ns);
    return run == nullptr ? 0 : run->before_ns + std::min(ns, run->end_ns) - run->start_ns;
  }
  // The last busy moment up to then.
  int64_t LastNs(int64_t ns) const {
    const Run* run = Before(ns);
    return run == nullptr ? 0 : std::min(ns, run->end_ns);
  }

 private:
  struct Run {
    int64_t start_ns;
    int64_t end_ns;
    int64_t before_ns;
  };

  const Run* Before(int64_t ns) const {
    const auto after = std::ranges::lower_bound(runs_, ns, {}, &Run::start_ns);
    return after == runs_.begin() ? nullptr : &*std::prev(after);
  }

  std::vector<Run> runs_;
};

// Work without a call was launched before the capture if it ran before all that has one.
void SortByLaunch(std::vector<GpuWork>& all) {
  int64_t first_ns = trace::kMaxTimeNs;
  for (const GpuWork& work : all) {
    if (work.call_ns >= 0) first_ns = std::min(first_ns, work.start_ns);
  }
  for (GpuWork& work : all) {
    if (work.call_ns < 0 && (work.start_ns > first_ns || first_ns == trace::kMaxTimeNs)) {
      work.call_ns = work.start_ns;
    }
  }
  std::ranges::sort(all, {},
                    [](const GpuWork& work) { return std::pair(work.call_ns, work.start_ns); });
}

void CutDataSpans(WorkerMilestones& worker) {
  const BusyTime busy(worker.gpu_work, [](Type /*type*/) { return true; });
  for (DataSpan& span : worker.data) {
    span.start_ns += busy.Until(span.end_ns) - busy.Until(span.start_ns);
    span.blocked_ns = std::min(span.blocked_ns, span.end_ns - span.start_ns);
  }
}

void MoveSteps(WorkerMilestones& worker) {
  std::ranges::stable_sort(worker.steps, {}, &Step::end_ns);
  worker.host_steps = worker.steps;
  std::vector<int64_t> counts;
  auto work = worker.gpu_work.begin();
  int64_t done_ns = 0;
  bool is_cut = false;
  const auto finish_until = [&](int64_t host_ns) {
    for (; work != worker.gpu_work.end() && work->call_ns < host_ns; ++work) {
      done_ns = std::max(done_ns, work->end_ns);
      is_cut |= work->cut_end;
    }
    return done_ns = std::max(done_ns, host_ns);
  };
  for (Step& step : worker.steps) {
    step.start_ns = finish_until(step.start_ns);
    const auto first = work;
    step.end_ns = finish_until(step.end_ns);
    if (is_cut) break;
    counts.push_back(work - first);
  }
  // The GPU may have got to the last steps only after the capture.
  const int64_t usual = counts.empty() ? 0 : LowerMedian(counts);
  while (!counts.empty() && 10 * counts.back() < 9 * usual) counts.pop_back();
  worker.steps.resize(counts.size());
  worker.host_steps.resize(counts.size());
}

// The collective whose span made the call, unless an earlier kernel has taken its place.
Collective* FindCaller(std::deque<Collective>& by_start, int64_t call_ns) {
  const auto after = std::ranges::upper_bound(by_start, call_ns, {}, &Collective::start_ns);
  if (after == by_start.begin()) return nullptr;
  Collective& last = *std::prev(after);
  return last.end_ns >= call_ns && !last.is_kernel ? &last : nullptr;
}

void AddKernels(Milestones& milestones, size_t index) {
  WorkerMilestones& worker = milestones.workers[index];
  const BusyTime computing(worker.gpu_work, [](Type type) { return type == Type::kCompute; });
  std::ranges::stable_sort(worker.collectives, {}, &Collective::start_ns);
  std::deque<Collective> kernels;
  int64_t computed_ns = 0;
  size_t step = 0;
  uint64_t order = 0;
  for (const GpuWork& work : worker.gpu_work) {
    if (work.type == Type::kCompute) computed_ns = std::max(computed_ns, work.end_ns);
    if (work.type != Type::kCommunication) continue;
    for (; step < worker.steps.size() && work.call_ns >= worker.host_steps[step].end_ns; ++step) {
      order = 0;
    }
    if (step == worker.steps.size()) break;
    if (step == 0 && work.call_ns < worker.host_steps[0].start_ns) continue;
    // It could start once the kernels launched before it were done. If it was later than that, it
    // was queued behind another collective, which is no work of this rank's.
    const bool is_in_step = work.call_ns >= worker.host_steps[step].start_ns;
    const int64_t after_ns =
        is_in_step ? worker.steps[step].start_ns : worker.steps[step - 1].end_ns;
    const int64_t ready_ns =
        std::min(std::max({work.call_ns, computed_ns, after_ns}), work.start_ns);
    const auto number = static_cast<uint64_t>(worker.steps[step].number);
    Collective kernel{.start_ns = ready_ns,
                      .end_ns = work.end_ns,
                      .sequence = static_cast<int64_t>((number << 24) + order++),
                      .channel = milestones.KernelChannel(index),
                      .name = work.name,
                      .has_call_time = true,
                      .is_kernel = true};
    kernel.awaited_ns = std::max(ready_ns, computing.LastNs(work.end_ns));
    if (Collective* caller = FindCaller(worker.collectives, work.call_ns)) {
      caller->is_kernel = true;
      kernel.name = caller->name;
      if (caller->has_sequence) {
        kernel.sequence = caller->sequence;
        kernel.channel = caller->channel;
        kernel.sends = caller->sends;
      }
    }
    kernels.push_back(kernel);
  }
  for (const Collective& collective : worker.collectives) {
    const std::string& name = milestones.name(collective.name);
    const bool only_queues = collective.is_kernel || absl::StartsWithIgnoreCase(name, "nccl") ||
                             name.starts_with("record_param_comms:");
    if (!only_queues) kernels.push_back(collective);
  }
  worker.collectives = std::move(kernels);
}

}  // namespace

void MoveToGpus(Milestones& milestones) {
  for (size_t i = 0; i < milestones.workers.size(); ++i) {
    WorkerMilestones& worker = milestones.workers[i];
    if (worker.gpu_work.empty()) continue;
    SortByLaunch(worker.gpu_work);
    CutDataSpans(worker);
    if (std::ranges::count(worker.gpu_work, Type::kCommunication, &GpuWork::type) == 0) continue;
    MoveSteps(worker);
    AddKernels(milestones, i);
  }
}

Step HostStepOf(const WorkerMilestones& worker, const Step& step) {
  if (worker.host_steps.empty()) return step;
  const size_t index =
      std::ranges::lower_bound(worker.steps, step.end_ns, {}, &Step::end_ns) - worker.steps.begin();
  Step host = worker.host_steps[index];
  if (index > 0) host.start_ns = worker.host_steps[index - 1].end_ns;
  return host;
}

std::span<const GpuWork> LaunchedIn(const WorkerMilestones& worker, const Step& host_step) {
  const auto from = [&](int64_t ns) {
    return std::ranges::lower_bound(worker.gpu_work, ns, {}, &GpuWork::call_ns);
  };
  return {from(host_step.start_ns), from(host_step.end_ns)};
}

}  // namespace profctl::analysis
