#include "analysis/model/collective_lanes.h"

#include <algorithm>
#include <iterator>
#include <map>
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
  for (const DataSpan& span : worker.data) {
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

// Whether in most steps the host calls a collective before those of the step before are complete.
bool RunsAhead(const HostLane& host, size_t columns) {
  size_t ahead = 0;
  for (size_t i = 1; i < host.device_calls.size(); ++i) {
    const HostLane::Call& before = host.device_calls[i - 1];
    const HostLane::Call& call = host.device_calls[i];
    if (call.moment.column != before.moment.column &&
        call.collective->call_ns < before.collective->end_ns) {
      ++ahead;
    }
  }
  return 2 * ahead > columns;
}

class CollectiveLane {
 public:
  CollectiveLane(size_t row, JobModel& model, Joins& joins)
      : model_(model), graph_(model.graph), joins_(joins), row_(model.rows[row]) {}

  // A collective that was called before the first step, and still runs then.
  void AddEarlier(const Collective& collective) { AddEnd(graph_.Add(collective.end_ns)); }

  void AddCollective(const HostLane::Call& call) {
    const Collective& collective = *call.collective;
    const NodeId start = graph_.Add(collective.start_ns);
    graph_.Depend(start, call.moment.node);
    if (last_start_ != kNoIndex && graph_.time_ns(last_start_) <= collective.start_ns) {
      graph_.Depend(start, last_start_);
    }
    FollowLastEnd(start, collective.start_ns + kKernelGapNs);
    last_start_ = start;
    row_.of(Side::kDevice)
        .push_back({collective.start_ns - collective.call_ns, start, call.moment.column,
                    call.moment.stretch, collective.match});
    const NodeId end = graph_.Add(collective.end_ns);
    graph_.Depend(end, start);
    joins_.AddStart(collective, start);
    joins_.AddEnd(collective, end);
    if (model_.matches[collective.match].members <
        model_.records->channels[collective.channel].members) {
      row_.unexplained.push_back(end);
    }
    AddEnd(end);
  }

  // The collectives that were called before it must have been added.
  void AddWait(const HostLane::DeviceWait& waited) {
    const auto& [wait, end] = waited;
    const int64_t by_ns = wait.end_ns + kGpuLatencyNs;
    if (wait.type == Wait::Type::kLongOperator && !ends_.empty() && ends_.rbegin()->first > by_ns) {
      // The launch queue was full. The GPU had work all along, so the host's time did not matter.
      return graph_.LimitWork(end.node, 0);
    }
    FollowLastEnd(end.node, by_ns);
    row_.of(Side::kDevice)
        .push_back({wait.end_ns - wait.start_ns, end.node, end.column, end.stretch});
  }

  void AddLast(std::vector<NodeId>& lasts) const {
    if (!ends_.empty()) lasts.push_back(ends_.rbegin()->second);
  }

 private:
  void AddEnd(NodeId end) { ends_[graph_.time_ns(end)] = end; }

  void FollowLastEnd(NodeId node, int64_t by_ns) {
    const auto after = ends_.upper_bound(by_ns);
    if (after != ends_.begin()) graph_.Depend(node, std::prev(after)->second);
  }

  JobModel& model_;
  Graph& graph_;
  Joins& joins_;
  Row& row_;
  NodeId last_start_ = kNoIndex;
  std::map<int64_t, NodeId> ends_;  // By time.
};

void AddSeenGpu(size_t index, const HostLane& host, JobModel& model, Joins& joins,
                std::vector<NodeId>& lasts) {
  CollectiveLane lane(index, model, joins);
  const int64_t start_ns = host.moments.front().time_ns;
  for (const Collective& each : model.worker(index).collectives) {
    if (each.form == Collective::Form::kOnGpu && each.call_ns < start_ns &&
        each.end_ns > start_ns) {
      lane.AddEarlier(each);
    }
  }
  auto wait = host.device_waits.begin();
  for (const HostLane::Call& call : host.device_calls) {
    for (; wait != host.device_waits.end() && wait->end.node <= call.moment.node; ++wait) {
      lane.AddWait(*wait);
    }
    lane.AddCollective(call);
  }
  for (; wait != host.device_waits.end(); ++wait) lane.AddWait(*wait);
  lane.AddLast(lasts);

  // Such a host waits for room in the launch queue, at moments that it does not show.
  Row& row = model.rows[index];
  if (!model.worker(index).shows_device_waits && RunsAhead(host, model.grid.columns())) {
    row.knows_host = false;
    for (const Piece& piece : row.of(Side::kHost)) model.graph.LimitWork(piece.node, 0);
  }
}

}  // namespace

std::vector<NodeId> AddCollectiveLanes(size_t row, JobModel& model, Joins& joins) {
  const HostLane host = AddHostLane(row, ListHostWaits(model.worker(row)), model, joins);
  std::vector<NodeId> lasts = {host.moments.back().node};
  if (model.rows[row].gpu == GpuDetail::kNothing) AddUnseenGpu(row, host, model, joins);
  if (model.rows[row].gpu == GpuDetail::kCollectives) AddSeenGpu(row, host, model, joins, lasts);
  return lasts;
}

void DiscountOverlappedWork(JobModel& model) {
  std::vector<int64_t> unseen_ns(model.matches.size());
  for (size_t row = 0; row < model.rows.size(); ++row) {
    if (model.rows[row].gpu != GpuDetail::kCollectives) continue;
    const Collective* before = nullptr;
    for (const Collective& each : model.worker(row).collectives) {
      if (each.form != Collective::Form::kOnGpu) continue;
      if (before != nullptr && each.start_ns - before->end_ns <= kBackToBackNs) {
        unseen_ns[each.match] = std::max(
            unseen_ns[each.match], model.matches[before->match].last_start_ns - before->start_ns);
      }
      before = &each;
    }
  }
  for (Row& row : model.rows) {
    for (Piece& piece : row.of(Side::kDevice)) {
      if (piece.match != kNoIndex) piece.ns -= std::min(piece.ns, unseen_ns[piece.match]);
    }
  }
}

}  // namespace profctl::analysis
