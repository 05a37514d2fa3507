#include "analysis/advice/critical_path.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {

namespace {

// Sorts them, and makes one of those that follow each other closely on one worker. Clocks differ,
// so a leg may need to begin later than it seemed to.
std::vector<PathLeg> JoinLegs(std::vector<PathLeg> legs) {
  std::ranges::sort(legs, {}, &PathLeg::start_ns);
  std::vector<PathLeg> joined;
  for (PathLeg& leg : legs) {
    PathLeg* last = joined.empty() ? nullptr : &joined.back();
    leg.start_ns = std::max(leg.start_ns, last != nullptr ? last->end_ns : 0);
    if (leg.start_ns >= leg.end_ns) continue;
    if (last != nullptr && last->worker == leg.worker && last->part == leg.part &&
        leg.start_ns - last->end_ns <= kKernelGapNs) {
      last->end_ns = leg.end_ns;
    } else {
      joined.push_back(leg);
    }
  }
  return joined;
}

}  // namespace

CriticalPath FollowCriticalPath(const JobModel& model, std::span<const HostUse> hosts) {
  // The work on the path that has no part yet.
  Graph::Work left_ns(model.graph.work().size());
  for (const NodeId node : model.graph.CriticalPath(model.rows[model.typical_row].finish)) {
    left_ns[node] = std::max<int64_t>(model.graph.work()[node], 0);
  }
  const double path_ns = std::accumulate(left_ns.begin(), left_ns.end(), 0.0);
  std::array<double, kStepParts.size()> parts_ns{};
  std::vector<PathLeg> legs;
  for (size_t index = 0; index < model.rows.size(); ++index) {
    const Row& row = model.rows[index];
    const auto take = [&](StepPart part, NodeId node, int64_t most_ns = trace::kMaxTimeNs) {
      const int64_t ns = std::min(left_ns[node], most_ns);
      if (ns <= 0) return;
      left_ns[node] -= ns;
      parts_ns[static_cast<size_t>(part)] += static_cast<double>(ns);
      const int64_t end_ns = model.graph.time_ns(node);
      legs.push_back({model.grid.workers[index], end_ns - ns, end_ns, part});
    };
    for (const Piece& piece : row.of(Side::kHost)) {
      if (left_ns[piece.node] == 0) continue;
      // The timeline's own spans show where in a host's leg the data is loaded.
      const auto data_ns =
          static_cast<double>(std::min(hosts[index].In(piece, Use::kData), left_ns[piece.node]));
      take(StepPart::kHost, piece.node, piece.ns);
      parts_ns[static_cast<size_t>(StepPart::kHost)] -= data_ns;
      parts_ns[static_cast<size_t>(StepPart::kData)] += data_ns;
    }
    for (const Piece& piece : row.of(Side::kDevice)) take(StepPart::kDevice, piece.node, piece.ns);
    for (const NodeId node : row.unexplained) take(StepPart::kWaiting, node);
    for (const auto& [wait, node] : row.device_waits) take(StepPart::kWaiting, node);
    for (const NodeId node : row.collective_ends) take(StepPart::kCommunication, node);
  }

  // The path starts on whichever lane was last, a little before or after this row's first step.
  Breakdown breakdown;
  int64_t rest_ns = model.mean_step_ns;
  for (size_t part = 0; part < parts_ns.size() && path_ns > 0; ++part) {
    breakdown.ns[part] = std::min(Scale(model.mean_step_ns, parts_ns[part] / path_ns), rest_ns);
    rest_ns -= breakdown.ns[part];
  }
  breakdown[StepPart::kOther] += rest_ns;
  return {breakdown, JoinLegs(std::move(legs))};
}

}  // namespace profctl::analysis
