#include "analysis/model/job_model.h"

#include <algorithm>
#include <cmath>

#include "analysis/quantiles.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {

std::span<const Piece> JobModel::Pieces(Side side, Cell cell) const {
  return std::ranges::equal_range(rows[cell.row].of(side), cell.column, {}, &Piece::column);
}

Interval JobModel::HostTime(Cell cell) const {
  const std::vector<Step>& steps = grid.steps[cell.row];
  return {cell.column > 0 ? steps[cell.column - 1].end_ns : steps[0].start_ns,
          steps[cell.column].end_ns};
}

std::span<const GpuWork> JobModel::Launched(Cell cell) const {
  const auto from = [&](int64_t ns) {
    return std::ranges::lower_bound(worker(cell.row).gpu_work, ns, {}, &GpuWork::call_ns);
  };
  return {from(HostTime(cell).start_ns), from(HostTime(cell).end_ns)};
}

void JobModel::Seal(int64_t slack_ns) {
  graph.Seal(slack_ns);
  for (Row& row : rows) {
    for (std::vector<Piece>& pieces : row.pieces) {
      for (Piece& piece : pieces) {
        piece.ns = std::max<int64_t>(std::min(piece.ns, graph.work()[piece.node]), 0);
      }
    }
  }
  const std::vector<int64_t> times_ns = graph.Replay(graph.work());
  for (const Row& row : rows) {
    replayed_finish_ns.push_back(std::max<int64_t>(times_ns[row.finish], 0));
  }
}

int64_t JobModel::GainNs(const Graph::Work& work, const std::vector<bool>& released) const {
  const std::vector<int64_t> times_ns = graph.Replay(work, released);
  // Workers that wait for each other all gain alike, and any others gain nothing.
  int64_t gain_ns = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    gain_ns = std::max(gain_ns,
                       replayed_finish_ns[row] - std::max<int64_t>(times_ns[rows[row].finish], 0));
  }
  return std::min(gain_ns / static_cast<int64_t>(grid.columns()), mean_step_ns);
}

double JobModel::ReplayError() const {
  double error = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const int64_t finish_ns = graph.time_ns(rows[row].finish);
    error = std::max(error, std::abs(Ratio(replayed_finish_ns[row] - finish_ns,
                                           finish_ns - grid.steps[row].front().start_ns)));
  }
  return error;
}

double JobModel::UnexplainedShare() const {
  int64_t most_ns = 0;
  for (const Row& row : rows) {
    int64_t ns = 0;
    for (const NodeId node : row.unexplained) ns = trace::SaturatingAdd(ns, graph.work()[node]);
    most_ns = std::max(most_ns, ns);
  }
  return Ratio(most_ns / static_cast<int64_t>(grid.columns()), mean_step_ns);
}

}  // namespace profctl::analysis
