#include "analysis/model/collective_lanes.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>

#include "analysis/model/host_lane.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

// An operator that takes long while data is loaded is taken to run on the CPU.
std::vector<Wait> ListHostWaits(const WorkerRecords& worker) {
  std::vector<Interval> parts;
  parts.reserve(worker.data.size());
  for (const NamedSpan& span : worker.data) {
    if (worker.TakesSteps(span.tid)) parts.push_back({span.start_ns, span.end_ns});
  }
  const Intervals loading(std::move(parts));
  std::vector<Wait> waits = worker.waits;
  std::erase_if(waits, [&](const Wait& wait) {
    return wait.type == Wait::Type::kLongOperator && loading.Within(wait.start_ns, wait.end_ns) > 0;
  });
  return waits;
}

void AddUnseenGpu(size_t index, const HostLane& host, JobModel& model, Joins& joins) {
  for (const auto& [collective, moment] : host.device_calls) {
    joins.AddStart(*collective, moment.node);
  }
  auto call = host.device_calls.begin();
  int64_t held_back_ns = 0;
  for (const auto& [wait, end] : host.device_waits) {
    for (; call != host.device_calls.end() && call->collective->call_ns <= wait.start_ns &&
           model.matches[call->collective->match].last_start_ns <= wait.end_ns;
         ++call) {
      joins.AddEnd(*call->collective, end.node);
    }
    if (wait.type == Wait::Type::kLongOperator) held_back_ns += wait.end_ns - wait.start_ns;
  }
  // A host that a full queue holds back has time to spare, and nothing says how much.
  model.rows[index].knows_host =
      model.worker(index).shows_device_waits &&
      Ratio(held_back_ns, host.moments.back().time_ns - host.moments.front().time_ns) <
          kFullQueueShare;
}

// Without a backlog on the GPU, an operator has nothing to wait for.
void DropBusyOperators(const WorkerRecords& worker, std::vector<Wait>& waits) {
  std::vector<Interval> parts;
  for (const Collective& each : worker.collectives) {
    if (each.form == Collective::Form::kOnGpu) parts.push_back({each.call_ns, each.end_ns});
  }
  const Intervals backlog(std::move(parts));
  std::erase_if(waits, [&](const Wait& wait) {
    return wait.type == Wait::Type::kLongOperator &&
           backlog.Within(wait.start_ns, wait.start_ns + 1) == 0;
  });
}

// The time in which a GPU may compute behind its collectives.
class OverlappedTime {
 public:
  explicit OverlappedTime(const WorkerRecords& worker) {
    std::vector<Interval> all;
    std::vector<Interval> blocking;
    for (const Collective& each : worker.collectives) {
      if (each.form != Collective::Form::kOnGpu) continue;
      all.push_back({each.start_ns, each.end_ns});
      if (each.blocks_stream) blocking.push_back(all.back());
    }
    all_ = Intervals(std::move(all));
    blocking_ = Intervals(std::move(blocking));
  }

  int64_t Within(int64_t from_ns, int64_t to_ns) const {
    return from_ns < to_ns ? all_.Within(from_ns, to_ns) - blocking_.Within(from_ns, to_ns) : 0;
  }

 private:
  Intervals all_;
  Intervals blocking_;
};

class CollectiveLane {
 public:
  CollectiveLane(size_t row, const HostLane& host, JobModel& model, Joins& joins)
      : model_(model),
        graph_(model.graph),
        joins_(joins),
        row_(model.rows[row]),
        overlapped_(model.worker(row)),
        seen_ns_(host.moments.front().time_ns) {
    for (const Collective& each : model.worker(row).collectives) {
      // The first step finds it on the GPU.
      if (each.form == Collective::Form::kOnGpu && each.call_ns < seen_ns_ &&
          each.end_ns > seen_ns_) {
        ends_[each.end_ns] = graph_.Add(each.end_ns);
      }
    }
  }

  void AddCollective(const HostLane::Call& call) {
    const Collective& collective = *call.collective;
    const NodeId start = graph_.Add(collective.start_ns);
    graph_.Depend(start, call.moment.node);
    int64_t gpu_ready_ns = FollowLastEnd(start, collective.start_ns + kKernelGapNs);
    if (last_start_ != kNoIndex && graph_.time_ns(last_start_) <= collective.start_ns) {
      graph_.Depend(start, last_start_);
      gpu_ready_ns = std::max(gpu_ready_ns, graph_.time_ns(last_start_));
    }
    last_start_ = start;
    AddWork(start, collective.call_ns, gpu_ready_ns, call.moment);
    uses_.push_back(
        {call.moment.node, gpu_ready_ns > collective.call_ns ? Use::kEarlyCall : Use::kCall});

    const NodeId end = ends_[collective.end_ns] = graph_.Add(collective.end_ns);
    graph_.Depend(end, start);
    row_.collective_ends.push_back(end);
    joins_.AddStart(collective, start);
    joins_.AddEnd(collective, end);
    if (model_.LacksMember(collective)) row_.unexplained.push_back(end);
  }

  // The collectives that were called before it must have been added.
  void AddWait(const HostLane::DeviceWait& waited) {
    const auto& [wait, end] = waited;
    const int64_t by_ns = wait.end_ns + kGpuLatencyNs;
    const int64_t gpu_ready_ns = FollowLastEnd(end.node, by_ns);
    if (wait.type == Wait::Type::kLongOperator && LastEndNs() > by_ns) {
      return uses_.push_back({end.node, Use::kFullQueue});
    }
    AddWork(end.node, wait.start_ns, gpu_ready_ns, end);
    uses_.push_back({end.node, gpu_ready_ns > wait.start_ns ? Use::kEarlyWait : Use::kCall});
  }

  // A host that is ahead of its GPU may be held back by the launch queue in any call, and nothing
  // shows it. So its time before an early call says nothing against it. Where the GPU does not need
  // that time before the host next waits for it, a replay leaves it out.
  void MarkSlack(int64_t host_end_ns) {
    bool is_needed = LastEndNs() <= host_end_ns;
    bool is_early = !is_needed;
    auto use = uses_.rbegin();
    for (Piece& piece : std::views::reverse(row_.of(Side::kHost))) {
      for (; use != uses_.rend() && use->node >= piece.node; ++use) {
        if (use->type == Use::kFullQueue) {
          if (!is_needed) graph_.LimitWork(use->node, 0);
          continue;
        }
        is_early = use->type == Use::kEarlyCall;
        if (use->type != Use::kEarlyCall) is_needed = use->type == Use::kCall;
      }
      piece.may_be_wait = is_early;
      if (!is_needed && is_early) {
        piece.unseen_ns = piece.ns;
        graph_.LimitWork(piece.node, 0);
      }
    }
  }

  void AddLast(std::vector<NodeId>& lasts) const {
    if (!ends_.empty()) lasts.push_back(ends_.rbegin()->second);
  }

 private:
  // A node of the host that the GPU's lane meets, and whether the host was there first.
  struct Use {
    NodeId node;
    enum : uint8_t { kCall, kEarlyCall, kEarlyWait, kFullQueue } type;
  };

  int64_t LastEndNs() const { return ends_.empty() ? 0 : ends_.rbegin()->first; }

  // Returns the time of that end, or 0.
  int64_t FollowLastEnd(NodeId node, int64_t by_ns) {
    const auto after = ends_.upper_bound(by_ns);
    if (after == ends_.begin()) return 0;
    graph_.Depend(node, std::prev(after)->second);
    return std::prev(after)->first;
  }

  // What delays `node` once the host and the collectives before it are ready is the GPU's work.
  void AddWork(NodeId node, int64_t host_ready_ns, int64_t gpu_ready_ns,
               const HostLane::Moment& place) {
    const int64_t ready_ns = std::max(host_ready_ns, gpu_ready_ns);
    row_.of(Side::kDevice)
        .push_back({.ns = graph_.time_ns(node) - ready_ns,
                    .node = node,
                    .column = place.column,
                    .stretch = place.stretch,
                    .unseen_ns = overlapped_.Within(seen_ns_, ready_ns)});
    seen_ns_ = std::max(seen_ns_, graph_.time_ns(node));
  }

  JobModel& model_;
  Graph& graph_;
  Joins& joins_;
  Row& row_;
  const OverlappedTime overlapped_;
  int64_t seen_ns_;  // When the GPU's progress was last seen.
  NodeId last_start_ = kNoIndex;
  std::map<int64_t, NodeId> ends_;  // By time.
  std::vector<Use> uses_;
};

void AddSeenGpu(size_t row, const HostLane& host, JobModel& model, Joins& joins,
                std::vector<NodeId>& lasts) {
  CollectiveLane lane(row, host, model, joins);
  auto wait = host.device_waits.begin();
  for (const HostLane::Call& call : host.device_calls) {
    for (; wait != host.device_waits.end() && wait->end.node <= call.moment.node; ++wait) {
      lane.AddWait(*wait);
    }
    lane.AddCollective(call);
  }
  for (; wait != host.device_waits.end(); ++wait) lane.AddWait(*wait);
  lane.MarkSlack(host.moments.back().time_ns);
  lane.AddLast(lasts);
}

}  // namespace

std::vector<NodeId> AddCollectiveLanes(size_t row, JobModel& model, Joins& joins) {
  std::vector<Wait> waits = ListHostWaits(model.worker(row));
  if (model.rows[row].gpu == GpuDetail::kCollectives) DropBusyOperators(model.worker(row), waits);
  const HostLane host = AddHostLane(row, waits, model, joins);
  std::vector<NodeId> lasts = {host.moments.back().node};
  if (model.rows[row].gpu == GpuDetail::kNothing) AddUnseenGpu(row, host, model, joins);
  if (model.rows[row].gpu == GpuDetail::kCollectives) AddSeenGpu(row, host, model, joins, lasts);
  return lasts;
}

}  // namespace profctl::analysis
