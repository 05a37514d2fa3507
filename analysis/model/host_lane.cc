#include "analysis/model/host_lane.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace profctl::analysis {
namespace {

struct HostEvent {
  // In their order at equal times. A wait of no length comes after its own call.
  enum class Type : uint8_t { kCollectiveEnd, kWaitEnd, kStepEnd, kLaunch, kCall, kInstantEnd };

  int64_t time_ns;
  Type type;
  uint32_t index = 0;  // Into the collectives or the waits.
};

std::vector<HostEvent> ListHostEvents(const WorkerRecords& worker, const std::vector<Step>& steps,
                                      const std::vector<Wait>& waits) {
  using Type = HostEvent::Type;
  std::vector<HostEvent> events;
  const auto is_inside = [&steps](int64_t ns) {
    return ns >= steps.front().start_ns && ns < steps.back().end_ns;
  };
  events.reserve(steps.size() + worker.gpu_work.size() + (2 * worker.collectives.size()));
  for (const Step& step : steps) events.push_back({step.end_ns, Type::kStepEnd});
  std::vector<Interval> parts;
  parts.reserve(waits.size());
  for (const Wait& wait : waits) parts.push_back({wait.start_ns, wait.end_ns});
  const Intervals waiting(std::move(parts));
  for (const GpuWork& work : worker.gpu_work) {
    // A launch from one of the step's threads does not end the wait of another.
    if (is_inside(work.call_ns) && worker.WorksOnSteps(work.tid) &&
        waiting.Within(work.call_ns - 1, work.call_ns) == 0) {
      events.push_back({work.call_ns, Type::kLaunch});
    }
  }
  for (uint32_t i = 0; i < worker.collectives.size(); ++i) {
    const Collective& each = worker.collectives[i];
    if (is_inside(each.call_ns)) events.push_back({each.call_ns, Type::kCall, i});
    const int64_t end_ns =
        each.form == Collective::Form::kBlocking ? each.end_ns : each.wait_end_ns;
    if (end_ns == each.call_ns) {
      if (is_inside(end_ns)) events.push_back({end_ns, Type::kInstantEnd, i});
    } else if (is_inside(end_ns - 1)) {
      events.push_back({end_ns, Type::kCollectiveEnd, i});
    }
  }
  for (uint32_t i = 0; i < waits.size(); ++i) {
    if (is_inside(waits[i].end_ns - 1)) events.push_back({waits[i].end_ns, Type::kWaitEnd, i});
  }
  std::ranges::stable_sort(
      events, {}, [](const HostEvent& each) { return std::pair(each.time_ns, each.type); });
  return events;
}

class HostLaneBuilder {
 public:
  HostLaneBuilder(size_t row, JobModel& model, Joins& joins)
      : model_(model),
        graph_(model.graph),
        joins_(joins),
        row_(model.rows[row]),
        collectives_(model.worker(row).collectives),
        ends_(collectives_.size(), kNoIndex),
        clock_error_ns_(model.info().workers[model.grid.workers[row]].clock.error_ns) {
    const int64_t start_ns = model.grid.steps[row].front().start_ns;
    lane_.moments.push_back({start_ns, graph_.Add(start_ns), 0, 0});
  }

  void Add(const HostEvent& event, const std::vector<Wait>& waits) {
    switch (event.type) {
      case HostEvent::Type::kStepEnd:
        AddWork(event.time_ns);
        ++last().column;
        last().stretch = 0;
        return;
      case HostEvent::Type::kLaunch:
        return WorkUntil(event.time_ns);
      case HostEvent::Type::kCall:
        return AddCall(event.index);
      case HostEvent::Type::kWaitEnd:
        return AddWait(waits[event.index]);
      default:
        return AwaitCollective(event.index, event.time_ns);
    }
  }

  HostLane Finish() { return std::move(lane_); }

 private:
  HostLane::Moment& last() { return lane_.moments.back(); }

  NodeId AddMoment(int64_t ns) {
    const NodeId node = graph_.Add(ns);
    graph_.Depend(node, last().node);
    lane_.moments.push_back({ns, node, last().column, last().stretch});
    return node;
  }

  // The time since `ready_ns` is the host's own.
  void AddWork(int64_t ns, int64_t ready_ns = 0) {
    const int64_t own_ns = ns - std::max(last().time_ns, ready_ns);
    const NodeId node = AddMoment(ns);
    row_.of(Side::kHost).push_back({own_ns, node, last().column, last().stretch});
  }

  void WorkUntil(int64_t ns) {
    if (ns > last().time_ns) AddWork(ns);
  }

  void AddCall(uint32_t index) {
    const Collective& collective = collectives_[index];
    WorkUntil(collective.call_ns);
    if (collective.form == Collective::Form::kQueued ||
        collective.form == Collective::Form::kOnGpu) {
      lane_.device_calls.push_back({&collective, last()});
    } else {
      joins_.AddStart(collective, last().node);
    }
    if (collective.form == Collective::Form::kAsync &&
        (!collective.cut_end || collective.wait_end_ns >= 0)) {
      const NodeId end = ends_[index] = graph_.Add(collective.end_ns);
      graph_.Depend(end, last().node);
      // A group's collectives queue up behind each other.
      NodeId& before = latest_ends_.try_emplace(collective.channel, end).first->second;
      if (before != end && graph_.time_ns(before) <= collective.end_ns) graph_.Depend(end, before);
      before = end;
      AddTransfer(collective, end, collective.wait_end_ns >= 0);
    }
    ++last().stretch;
  }

  void AddTransfer(const Collective& collective, NodeId end, bool is_awaited) {
    joins_.AddEnd(collective, end);
    row_.collective_ends.push_back(end);
    const Match& match = model_.matches[collective.match];
    const Channel& channel = model_.records->channels[match.channel];
    if (model_.LacksMember(collective) && is_awaited) row_.unexplained.push_back(end);
    // Waiting would pass for transfer where a member is absent, or is matched or timed wrongly.
    if (match.members >= std::max<size_t>(channel.members, 2) && !channel.is_inferred &&
        !collective.type.has_root() && !model_.grid.has_wall_clock &&
        (match.last_start_ns - match.first_end_ns) / 2 < clock_error_ns_) {
      std::vector<Piece>& transfers = row_.of(Side::kTransfer);
      const bool is_first = transfers.empty() || transfers.back().column != last().column;
      transfers.push_back({collective.end_ns - collective.call_ns, end, last().column,
                           is_first ? 0 : transfers.back().stretch + 1, collective.match});
    }
  }

  void AwaitCollective(uint32_t index, int64_t end_ns) {
    const Collective& collective = collectives_[index];
    if (collective.form == Collective::Form::kBlocking) {
      return AddTransfer(collective, AddMoment(end_ns), /*is_awaited=*/true);
    }
    WorkUntil(collective.wait_start_ns);
    // The time that the thread takes to go on is its own, as when it finds no CPU.
    AddWork(end_ns, collective.end_ns);
    if (ends_[index] == kNoIndex) {
      ends_[index] = graph_.Add(collective.end_ns);  // It was called before the first step.
    }
    graph_.Depend(last().node, ends_[index]);
  }

  void AddWait(const Wait& wait) {
    WorkUntil(wait.start_ns);
    const NodeId end = AddMoment(wait.end_ns);
    if (row_.gpu == GpuDetail::kUnused) {
      row_.unexplained.push_back(end);
    } else {
      lane_.device_waits.push_back({wait, last()});
      row_.device_waits.emplace_back(wait, end);
    }
  }

  JobModel& model_;
  Graph& graph_;
  Joins& joins_;
  Row& row_;
  const std::vector<Collective>& collectives_;
  std::vector<NodeId> ends_;                           // Of the asynchronous collectives.
  absl::flat_hash_map<uint32_t, NodeId> latest_ends_;  // By channel.
  int64_t clock_error_ns_;
  HostLane lane_;
};

}  // namespace

const HostLane::Moment& HostLane::At(int64_t ns) const {
  return *std::prev(std::ranges::upper_bound(moments, ns, {}, &Moment::time_ns));
}

HostLane AddHostLane(size_t row, const std::vector<Wait>& waits, JobModel& model, Joins& joins) {
  HostLaneBuilder builder(row, model, joins);
  for (const HostEvent& event : ListHostEvents(model.worker(row), model.grid.steps[row], waits)) {
    builder.Add(event, waits);
  }
  return builder.Finish();
}

}  // namespace profctl::analysis
