#include "analysis/advice/breakdown.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "analysis/quantiles.h"

namespace profctl::analysis {

Breakdown BreakDown(const JobModel& model, std::span<const HostUse> hosts) {
  // The work on the path that has no part yet.
  Graph::Work left_ns(model.graph.work().size());
  for (const NodeId node : model.graph.CriticalPath(model.rows[model.typical_row].finish)) {
    left_ns[node] = std::max<int64_t>(model.graph.work()[node], 0);
  }
  const double path_ns = std::accumulate(left_ns.begin(), left_ns.end(), 0.0);
  std::array<double, kStepParts.size()> parts_ns{};
  const auto take = [&](StepPart part, NodeId node, int64_t most_ns = trace::kMaxTimeNs) {
    const int64_t ns = std::min(left_ns[node], most_ns);
    left_ns[node] -= ns;
    parts_ns[static_cast<size_t>(part)] += static_cast<double>(ns);
  };
  for (size_t index = 0; index < model.rows.size(); ++index) {
    const Row& row = model.rows[index];
    for (const Piece& piece : row.of(Side::kHost)) {
      if (left_ns[piece.node] == 0) continue;
      const int64_t data_ns = hosts[index].In(piece, Use::kData);
      take(StepPart::kData, piece.node, data_ns);
      take(StepPart::kHost, piece.node, piece.ns - data_ns);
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
  return breakdown;
}

}  // namespace profctl::analysis
