#include "analysis/model/kernel_lanes.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <span>

#include "analysis/model/host_lane.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

// One thing may wait for several streams, whose work then ends at about the same time.
constexpr size_t kLatestEnds = 4;

// Some of a worker's GPU work, in the order in which it ended.
class Ends {
 public:
  template <typename Filter>
  Ends(const std::vector<GpuWork>& all, const Filter& filter) : all_(all) {
    for (uint32_t i = 0; i < all.size(); ++i) {
      if (filter(all[i])) indices_.push_back(i);
    }
    std::ranges::stable_sort(indices_, {}, [this](uint32_t i) { return all_[i].end_ns; });
  }

  // The last `count` that had ended by then.
  std::span<const uint32_t> Latest(int64_t ns, size_t count) const {
    const auto after =
        std::ranges::upper_bound(indices_, ns, {}, [this](uint32_t i) { return all_[i].end_ns; });
    return {after - std::min<ptrdiff_t>(after - indices_.begin(), count), after};
  }

 private:
  const std::vector<GpuWork>& all_;
  std::vector<uint32_t> indices_;
};

// The host is idle from one moment to the next, and goes on just as its GPU runs out of work. Some
// traces show a wait in no other way.
void AddSilentWaits(const WorkerRecords& worker, std::vector<Wait>& waits) {
  std::vector<int64_t> moments_ns;
  std::vector<Interval> known;
  moments_ns.reserve(worker.steps.size() + worker.gpu_work.size());
  for (const Step& step : worker.steps) moments_ns.push_back(step.end_ns);
  for (const GpuWork& work : worker.gpu_work) moments_ns.push_back(work.call_ns);
  known.reserve(waits.size());
  for (const Wait& wait : waits) known.push_back({wait.start_ns, wait.end_ns});
  const Intervals recorded(std::move(known));
  std::ranges::sort(moments_ns);
  auto work = worker.gpu_work.begin();
  int64_t done_ns = 0;
  for (size_t i = 0; i + 1 < moments_ns.size(); ++i) {
    const Interval idle{moments_ns[i], moments_ns[i + 1]};
    for (; work != worker.gpu_work.end() && work->call_ns <= idle.start_ns; ++work) {
      done_ns = std::max(done_ns, work->end_ns);
    }
    if (idle.duration_ns() >= kLongOperatorNs && std::abs(idle.end_ns - done_ns) <= kGpuLatencyNs &&
        recorded.Within(idle.start_ns, idle.end_ns) == 0) {
      waits.push_back({idle.start_ns, idle.end_ns, 0, kNoIndex, 0, Wait::Type::kSynchronize});
    }
  }
  std::ranges::stable_sort(waits, {}, &Wait::end_ns);
}

class KernelLanes {
 public:
  KernelLanes(size_t row, JobModel& model, Joins& joins)
      : model_(model),
        graph_(model.graph),
        joins_(joins),
        row_(model.rows[row]),
        worker_(model.worker(row)),
        all_(worker_.gpu_work),
        busy_ns_(MeasureStreams(worker_)),
        main_stream_(std::ranges::max_element(busy_ns_) - busy_ns_.begin()),
        ends_(all_, [](const GpuWork& /*work*/) { return true; }),
        main_ends_(all_, [this](const GpuWork& work) { return work.stream == main_stream_; }),
        communication_ends_(
            all_, [](const GpuWork& work) { return work.type == GpuWork::Type::kCommunication; }),
        host_(AddHostLane(row, ListWaits(), model, joins)),
        nodes_(all_.size(), kNoIndex),
        last_on_stream_(busy_ns_.size(), kNoIndex) {}

  std::vector<NodeId> Add() {
    const int64_t start_ns = host_.moments.front().time_ns;
    if (const int64_t ns = worker_.UnseenBacklogEndNs(); ns > start_ns) backlog_ = graph_.Add(ns);
    for (uint32_t i = 0; i < all_.size() && all_[i].call_ns < host_.moments.back().time_ns; ++i) {
      if (all_[i].call_ns >= start_ns) {
        AddWork(i);
      } else if (all_[i].end_ns > start_ns) {
        nodes_[i] = graph_.Add(all_[i].end_ns);  // The first step finds it on the GPU.
      }
      last_on_stream_[all_[i].stream] = i;
    }
    for (const HostLane::DeviceWait& wait : host_.device_waits) EndWait(wait);
    std::vector<NodeId> lasts = {host_.moments.back().node};
    for (const uint32_t i : last_on_stream_) {
      if (i != kNoIndex && nodes_[i] != kNoIndex) lasts.push_back(nodes_[i]);
    }
    return lasts;
  }

 private:
  // How long each stream computes or copies.
  static std::vector<int64_t> MeasureStreams(const WorkerRecords& worker) {
    std::vector<int64_t> busy_ns(worker.streams.size());
    for (const GpuWork& work : worker.gpu_work) {
      if (work.type == GpuWork::Type::kCommunication) continue;
      busy_ns[work.stream] =
          trace::SaturatingAdd(busy_ns[work.stream], work.end_ns - work.start_ns);
    }
    return busy_ns;
  }

  // A call that is long while earlier work ends has waited for that: for room in the launch queue,
  // or to copy.
  std::vector<Wait> ListWaits() const {
    std::vector<Wait> waits;
    for (const Wait& wait : worker_.waits) {
      const auto ended_meanwhile = [&](uint32_t i) {
        return all_[i].end_ns > wait.start_ns && all_[i].call_ns <= wait.start_ns;
      };
      if (wait.type == Wait::Type::kSynchronize ||
          (wait.type == Wait::Type::kLongCall &&
           std::ranges::any_of(ends_.Latest(wait.end_ns, kLatestEnds), ended_meanwhile))) {
        waits.push_back(wait);
      }
    }
    AddSilentWaits(worker_, waits);
    return waits;
  }

  // Adds the edges to what `node` had to wait for before the work could start. Returns when that
  // was.
  int64_t AddStartEdges(uint32_t index, NodeId node) {
    const GpuWork& work = all_[index];
    const HostLane::Moment& launch = host_.At(work.call_ns);
    graph_.Depend(node, launch.node);
    int64_t ready_ns = launch.time_ns;
    if (backlog_ != kNoIndex && last_on_stream_[work.stream] == kNoIndex) {
      graph_.Depend(node, backlog_);
      ready_ns = std::max(ready_ns, graph_.time_ns(backlog_));
    }
    const auto follow = [&](uint32_t i, int64_t by_ns) {
      if (i >= index || nodes_[i] == kNoIndex || all_[i].end_ns > by_ns) return;
      graph_.Depend(node, nodes_[i]);
      ready_ns = std::max(ready_ns, all_[i].end_ns);
    };
    follow(last_on_stream_[work.stream], graph_.time_ns(node));
    if (work.type == GpuWork::Type::kCommunication) {
      follow(last_on_stream_[main_stream_], work.start_ns);
    }
    if (const int64_t since_ns = ready_ns; work.start_ns - since_ns > kKernelGapNs) {
      for (const uint32_t i : ends_.Latest(work.start_ns, kLatestEnds)) {
        if (all_[i].end_ns > since_ns) follow(i, work.start_ns);
      }
    }
    return ready_ns;
  }

  void AddWork(uint32_t index) {
    const GpuWork& work = all_[index];
    const NodeId end = nodes_[index] = graph_.Add(work.end_ns);
    if (work.type == GpuWork::Type::kCommunication) return AddCommunication(index, end);
    const int64_t ready_ns = AddStartEdges(index, end);
    const int64_t ns = work.end_ns - work.start_ns;
    // A stream with little to do has waited for something unknown, which need not take as long in a
    // replay. On a busy one, the GPU ran another process meanwhile.
    if (work.start_ns - ready_ns > kGpuLatencyNs &&
        Ratio(busy_ns_[work.stream], busy_ns_[main_stream_]) < kMinorStreamShare) {
      graph_.LimitWork(end, ns);
    }
    const HostLane::Moment& launch = host_.At(work.call_ns);
    row_.of(Side::kDevice).push_back({ns, end, launch.column, launch.stretch, kNoIndex, index});
  }

  void AddCommunication(uint32_t index, NodeId end) {
    const NodeId start = graph_.Add(all_[index].start_ns);
    AddStartEdges(index, start);
    graph_.Depend(end, start);
    row_.collective_ends.push_back(end);
    bool lacks_member = false;
    const auto call_ns = [](const HostLane::Call& call) { return call.collective->call_ns; };
    for (const auto& [collective, moment] :
         std::ranges::equal_range(host_.device_calls, all_[index].call_ns, {}, call_ns)) {
      if (collective->kernel != index) continue;
      joins_.AddStart(*collective, start);
      joins_.AddEnd(*collective, end);
      lacks_member |= model_.LacksMember(*collective);
    }
    if (lacks_member) row_.unexplained.push_back(end);
  }

  void EndWait(const HostLane::DeviceWait& waited) {
    const auto& [wait, end] = waited;
    // The GPU's clock is mapped onto the host's only so well.
    const int64_t by_ns = wait.end_ns + (wait.tid == 0 ? kGpuLatencyNs : kKernelGapNs);
    for (const auto latest : {ends_.Latest(by_ns, kLatestEnds), main_ends_.Latest(by_ns, 1),
                              communication_ends_.Latest(by_ns, 1)}) {
      for (const uint32_t i : latest) {
        if (nodes_[i] != kNoIndex && all_[i].call_ns <= wait.start_ns) {
          graph_.Depend(end.node, nodes_[i]);
        }
      }
    }
    row_.unexplained.push_back(end.node);
  }

  JobModel& model_;
  Graph& graph_;
  Joins& joins_;
  Row& row_;
  const WorkerRecords& worker_;
  const std::vector<GpuWork>& all_;
  const std::vector<int64_t> busy_ns_;
  const uint32_t main_stream_;
  const Ends ends_;
  const Ends main_ends_;
  const Ends communication_ends_;
  const HostLane host_;
  std::vector<NodeId> nodes_;  // The end of each piece of work.
  std::vector<uint32_t> last_on_stream_;
  NodeId backlog_ = kNoIndex;  // The end of earlier work that the capture lacks.
};

}  // namespace

std::vector<NodeId> AddKernelLanes(size_t row, JobModel& model, Joins& joins) {
  return KernelLanes(row, model, joins).Add();
}

}  // namespace profctl::analysis
