#include "analysis/model/gpu_collectives.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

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

// `launched` is in order of `call_ns`.
template <typename Launched>
void DropUnfinishedSteps(const std::vector<Launched>& launched, std::vector<Step>& steps) {
  std::vector<int64_t> counts;
  auto next = launched.begin();
  for (const Step& step : steps) {
    const auto first = next;
    while (next != launched.end() && next->call_ns < step.end_ns) ++next;
    if (std::any_of(first, next, [](const Launched& each) { return each.cut_end; })) break;
    counts.push_back(next - first);
  }
  const int64_t usual = counts.empty() ? 0 : LowerMedian(counts);
  while (!counts.empty() && Ratio(counts.back(), usual) < kFinishedStepShare && usual > 0) {
    counts.pop_back();
  }
  steps.resize(counts.size());
}

// A kernel carries the collectives that were queued since the one before it was launched: one, or a
// batch of sends and receives. Any other kernel is known by its step and its place in it.
std::vector<Collective> GiveToKernels(const std::vector<Collective>& queued, size_t index,
                                      Records& records) {
  constexpr int kOrderBits = 24;
  const WorkerRecords& worker = records.workers[index];
  std::vector<Collective> carried;
  auto next = queued.begin();
  auto step = worker.steps.begin();
  uint64_t order = 0;
  for (uint32_t kernel = 0; kernel < worker.gpu_work.size(); ++kernel) {
    const GpuWork& work = worker.gpu_work[kernel];
    if (work.type != GpuWork::Type::kCommunication || work.call_ns < 0) continue;
    for (; step != worker.steps.end() && work.call_ns >= step->end_ns; ++step) order = 0;
    if (step == worker.steps.end()) break;
    const size_t first = carried.size();
    for (; next != queued.end() && next->call_ns <= work.call_ns; ++next) {
      if (next->has_sequence) carried.push_back(*next);
    }
    if (carried.size() == first) {
      if (step == worker.steps.begin() && work.call_ns < step->start_ns) continue;
      const uint64_t sequence = (static_cast<uint64_t>(step->number) << kOrderBits) + order++;
      carried.push_back({.sequence = static_cast<int64_t>(sequence),
                         .channel = records.KernelChannel(index),
                         .name = work.name});
    }
    for (Collective& collective : std::span(carried).subspan(first)) {
      collective.call_ns = work.call_ns;
      collective.start_ns = work.start_ns;
      collective.end_ns = work.end_ns;
      collective.kernel = kernel;
      collective.form = Collective::Form::kOnGpu;
    }
  }
  return carried;
}

// A job may mark a call that only launches a communication kernel as a collective.
bool LaunchesKernel(const Collective& collective, const std::vector<int64_t>& launches_ns) {
  const auto launch = std::ranges::lower_bound(launches_ns, collective.call_ns);
  return collective.form == Collective::Form::kBlocking && launch != launches_ns.end() &&
         *launch <= collective.end_ns;
}

}  // namespace

void ResolveGpuCollectives(size_t index, Records& records) {
  using Form = Collective::Form;
  WorkerRecords& worker = records.workers[index];
  SortByLaunch(worker.gpu_work);
  std::vector<int64_t> launches_ns;
  for (const GpuWork& work : worker.gpu_work) {
    if (work.type == GpuWork::Type::kCommunication) launches_ns.push_back(work.call_ns);
  }
  const bool has_kernels = !launches_ns.empty();
  if (!has_kernels && !worker.has_gpu_collectives) return;
  for (const Collective& collective : worker.collectives) {
    if (!has_kernels && collective.form == Form::kOnGpu) launches_ns.push_back(collective.call_ns);
  }

  // The library's events say more than the host's, and replace them.
  std::vector<Collective> on_gpu;
  std::erase_if(worker.collectives, [&](const Collective& collective) {
    const bool is_queued =
        collective.form == Form::kQueued || LaunchesKernel(collective, launches_ns);
    if (worker.has_gpu_collectives ? collective.form == Form::kOnGpu : is_queued) {
      on_gpu.push_back(collective);
    }
    return is_queued || collective.form == Form::kOnGpu;
  });
  if (has_kernels) {
    DropUnfinishedSteps(worker.gpu_work, worker.steps);
    on_gpu = GiveToKernels(on_gpu, index, records);
  } else {
    DropUnfinishedSteps(on_gpu, worker.steps);
  }
  worker.collectives.insert(worker.collectives.end(), on_gpu.begin(), on_gpu.end());
  std::ranges::stable_sort(worker.collectives, {}, &Collective::call_ns);
}

}  // namespace profctl::analysis
