#include "convert/import/common/collective_times.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_join.h"
#include "trace/model/gpu.h"

namespace profctl::trace {
namespace {

// More would cost memory and add little.
constexpr size_t kMaxCollectiveTimes = 4096;
constexpr size_t kMaxSeries = 1 << 16;
constexpr size_t kMaxSeriesNameBytes = 256;
// A collective also records events, and makes streams wait for them.
constexpr size_t kMaxCalls = 16;

template <typename List>
void KeepLatest(List& list, typename List::value_type item, size_t most) {
  if (list.size() == most) list.erase(list.begin());
  list.push_back(item);
}

// A kernel does not name its group. Whichever of the worker's groups that is, it has the ranks that
// are in all of them, so those stand for it. The text is empty if no group is known.
std::optional<std::string> KernelGroupOf(const WorkerInfo& worker) {
  if (worker.rank < 0) return std::nullopt;
  std::optional<std::vector<int32_t>> common;
  for (const auto& [name, members] : worker.groups) {
    std::vector<int32_t> ranks = members.Expand();
    if (ranks.size() < 2 || std::ranges::count(ranks, worker.rank) == 0) continue;
    std::ranges::sort(ranks);
    std::vector<int32_t> both;
    std::ranges::set_intersection(ranks, common.value_or(ranks), std::back_inserter(both));
    common = std::move(both);
  }
  if (!common) return "";
  return common->size() < 2 ? std::nullopt : std::optional(absl::StrJoin(*common, ","));
}

}  // namespace

CollectiveTimes::CollectiveTimes(const CaptureInfo& info, std::span<const Iterations> iterations)
    : iterations_(iterations), launches_(info), workers_(info.workers.size()) {
  for (size_t i = 0; i < workers_.size(); ++i) {
    workers_[i].kernel_group = KernelGroupOf(info.workers[i]);
  }
}

void CollectiveTimes::Add(const EventBatch& batch) {
  Worker& worker = workers_[batch.worker];
  for (const Event& event : batch.events) {
    const Kind kind = batch.names[event.name].kind;
    if (event.cut()) continue;
    if (kind == Kind::kCollective) AddCollective(batch, event);
    if (kind != Kind::kGpuCall) continue;
    if (const std::optional<int64_t> correlation = ReadCorrelation(event)) {
      KeepLatest(worker.calls[batch.tracks[event.track].id], {*correlation, event.start_ns},
                 kMaxCalls);
    }
  }
  launches_.Add(batch, [this](const auto& work, auto launches) { AddKernels(work, launches); });
}

void CollectiveTimes::Finish() {
  launches_.Finish([this](const auto& work, auto launches) { AddKernels(work, launches); });
}

std::optional<uint32_t> CollectiveTimes::SeriesOf(std::string_view group, std::string_view name,
                                                  bool of_kernels) {
  if (series_.size() == kMaxSeries) return std::nullopt;
  return series_
      .try_emplace(
          {std::string(group), std::string(name.substr(0, kMaxSeriesNameBytes)), of_kernels},
          series_.size())
      .first->second;
}

CollectiveType CollectiveTimes::TypeOf(std::string_view name) {
  name = name.substr(0, kMaxSeriesNameBytes);
  if (const auto known = types_.find(name); known != types_.end()) return known->second;
  if (types_.size() == kMaxSeries) types_.clear();
  return types_[name] = CollectiveType::Of(name);
}

void CollectiveTimes::AddCollective(const EventBatch& batch, const Event& event) {
  Worker& worker = workers_[batch.worker];
  const Name& name = batch.names[event.name];
  const CollectiveType type = TypeOf(name.text);
  const std::optional<int64_t> number = event.args.Find<int64_t>(kSequenceArg);
  const std::string_view group = event.args.Find<std::string_view>(kGroupArg).value_or("");
  std::optional<CollectiveTime> time;
  if (type.needs_every_member() && number && group != kUnknownGroup) {
    if (const std::optional<uint32_t> series = SeriesOf(group, name.text, false)) {
      time = {{*series, *number},
              event.start_ns,
              event.end_ns,
              iterations_[batch.worker].PlaceOf(name, event.args)};
    }
  }
  if (time && type.end != SpanEnd::kQueued) {
    KeepLatest(worker.own, *std::exchange(time, std::nullopt), kMaxCollectiveTimes);
  }
  for (const Call& call : worker.calls[batch.tracks[event.track].id]) {
    if (call.start_ns < event.start_ns) continue;
    KeepLatest(worker.launches, {call.correlation, time}, 4 * kMaxCollectiveTimes);
  }
}

void CollectiveTimes::AddKernels(const EventBatch& work, std::span<const Launch> launches) {
  Worker& worker = workers_[work.worker];
  for (size_t i = 0; i < launches.size(); ++i) {
    const Event& event = work.events[i];
    const Name& name = work.names[event.name];
    const std::optional<int64_t> correlation = ReadCorrelation(event);
    if (!correlation || event.cut() || !IsCommunicationKernel(name)) continue;
    Kernel kernel{*correlation, {.entered_ns = event.start_ns, .exited_ns = event.end_ns}};
    // The GPU may run a step or more behind, so a kernel is of the step that launched it.
    const ListedStep* step =
        iterations_[work.worker].steps().At(launches[i].call_ns.value_or(event.start_ns));
    if (step != nullptr && worker.kernel_group && TypeOf(name.text).needs_every_member()) {
      if (const std::optional<uint32_t> series = SeriesOf(*worker.kernel_group, name.text, true)) {
        PlaceInStep& last = worker.last_kernels[*series];
        last = {step->number, last.step == step->number ? last.order + 1 : 0};
        kernel.alone.collective = {*series, last.Sequence(0)};
        kernel.alone.place = last;
      }
    }
    KeepLatest(worker.kernels, kernel, kMaxCollectiveTimes);
  }
}

std::vector<CollectiveTime> CollectiveTimes::Take(size_t index) {
  const Worker worker = std::exchange(workers_[index], {});
  const absl::flat_hash_map<int64_t, std::optional<CollectiveTime>> launches(
      worker.launches.begin(), worker.launches.end());
  std::vector<CollectiveTime> timings(worker.own.begin(), worker.own.end());
  std::map<std::pair<uint32_t, int64_t>, size_t> places;
  for (const auto& [correlation, alone] : worker.kernels) {
    const auto launch = launches.find(correlation);
    if (launch == launches.end()) {
      if (alone.place) timings.push_back(alone);
      continue;
    }
    const std::optional<CollectiveTime>& host = launch->second;
    if (!host) continue;
    const auto [place, added] = places.try_emplace(host->collective, timings.size());
    if (added)
      timings.push_back({host->collective, alone.entered_ns, alone.exited_ns, host->place});
    CollectiveTime& all_kernels = timings[place->second];
    all_kernels.entered_ns = std::min(all_kernels.entered_ns, alone.entered_ns);
    all_kernels.exited_ns = std::max(all_kernels.exited_ns, alone.exited_ns);
  }
  return timings;
}

}  // namespace profctl::trace
