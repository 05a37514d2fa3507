#include "convert/import/common/collective_times.h"

#include <algorithm>

#include "trace/model/collective.h"
#include "trace/model/gpu.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::trace {
namespace {

// More would cost memory and add little.
constexpr size_t kMaxCollectiveTimes = 4096;
constexpr size_t kMaxSeries = 1 << 16;
// A collective also records events, and makes streams wait for them.
constexpr size_t kMaxCalls = 16;

template <typename List>
void KeepLatest(List& list, typename List::value_type item, size_t most) {
  if (list.size() == most) list.erase(list.begin());
  list.push_back(item);
}

}  // namespace

void CollectiveTimes::Add(const EventBatch& batch) {
  Worker& worker = workers_[batch.worker];
  for (const Event& event : batch.events) {
    const Kind kind = batch.names[event.name].kind;
    if (event.cut()) continue;
    if (kind == Kind::kCollective) AddCollective(batch, event);
    const bool communicates = IsCommunicationKernel(batch.names[event.name]);
    if (!communicates && kind != Kind::kGpuCall) continue;
    const std::optional<int64_t> correlation = event.args.Find<int64_t>(kCorrelationArg);
    if (!correlation) continue;
    const Correlated seen{*correlation, event.start_ns, event.end_ns};
    if (communicates) {
      KeepLatest(worker.kernels, seen, kMaxCollectiveTimes);
    } else {
      KeepLatest(worker.calls[batch.tracks[event.track].id], seen, kMaxCalls);
    }
  }
}

void CollectiveTimes::AddCollective(const EventBatch& batch, const Event& event) {
  Worker& worker = workers_[batch.worker];
  const std::string_view name = batch.names[event.name].text;
  const bool waits = WaitsForAllMembers(name);
  if (!waits && !KernelWaitsForAllMembers(name)) return;
  const std::optional<int64_t> number = event.args.Find<int64_t>(kSequenceArg);
  const std::string_view group = event.args.Find<std::string_view>(kGroupArg).value_or("");
  if (!number || group == kUnknownGroup || series_.size() == kMaxSeries) return;
  const CollectiveId id{
      series_.try_emplace({std::string(group), std::string(name)}, series_.size()).first->second,
      *number};
  if (waits) return KeepLatest(worker.own, {id, event.start_ns, event.end_ns}, kMaxCollectiveTimes);
  for (const Correlated& call : worker.calls[batch.tracks[event.track].id]) {
    if (call.start_ns < event.start_ns) continue;
    KeepLatest(worker.launches, {call.correlation, id}, 4 * kMaxCollectiveTimes);
  }
}

std::vector<CollectiveTime> CollectiveTimes::Take(size_t index) {
  const Worker worker = std::exchange(workers_[index], {});
  const absl::flat_hash_map<int64_t, CollectiveId> launches(worker.launches.begin(),
                                                            worker.launches.end());
  std::vector<CollectiveTime> timings(worker.own.begin(), worker.own.end());
  std::map<CollectiveId, size_t> places;
  for (const Correlated& kernel : worker.kernels) {
    const auto launch = launches.find(kernel.correlation);
    if (launch == launches.end()) continue;
    const auto [place, added] = places.try_emplace(launch->second, timings.size());
    if (added) timings.push_back({launch->second, kernel.start_ns, kernel.end_ns});
    CollectiveTime& all_kernels = timings[place->second];
    all_kernels.entered_ns = std::min(all_kernels.entered_ns, kernel.start_ns);
    all_kernels.exited_ns = std::max(all_kernels.exited_ns, kernel.end_ns);
  }
  return timings;
}

}  // namespace profctl::trace
