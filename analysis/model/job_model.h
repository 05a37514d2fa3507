// The model of a job that every analysis shares: its steps side by side, and one graph over the
// threads and GPU streams of all workers. docs/concepts/blame.md describes it.
//
// An analysis proposes an edit by changing the work of some pieces, and GainNs gives its price.

#ifndef PROFCTL_ANALYSIS_MODEL_JOB_MODEL_H_
#define PROFCTL_ANALYSIS_MODEL_JOB_MODEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "analysis/model/graph.h"
#include "analysis/model/intervals.h"
#include "analysis/model/matches.h"
#include "analysis/model/records.h"
#include "analysis/model/step_grid.h"

namespace profctl::analysis {

// Whose work a piece is.
enum class Side : uint8_t {
  kHost,
  kDevice,
  kTransfer,  // A collective's, once every member has come. Only those that peers can share.
};
inline constexpr size_t kSideCount = 3;

// Work that ends at one node, and that an edit may shorten.
struct Piece {
  int64_t ns;  // The rest of the node's work, such as a kernel's wait to start, stays.
  NodeId node;
  uint32_t column;
  // How many collectives the step had called before it. Peers have the same stretches.
  uint32_t stretch;
  uint32_t match = kNoIndex;  // The collective that it is the transfer of.
  uint32_t work = kNoIndex;   // The GpuWork that it is.
  // Without kernels, `ns` is an estimate. The work may have taken this much longer, unseen behind a
  // collective, or it may all have been a wait for room in the launch queue.
  int64_t unseen_ns = 0;
  bool may_be_wait = false;
};

struct RowTransfer {
  uint32_t channel;
  bool sends;
};

// One worker's part of the graph.
struct Row {
  std::vector<Piece>& of(Side side) { return pieces[static_cast<size_t>(side)]; }
  const std::vector<Piece>& of(Side side) const { return pieces[static_cast<size_t>(side)]; }
  // Whether some of its pieces are only estimates.
  bool has_estimates() const { return gpu == GpuDetail::kCollectives; }

  std::array<std::vector<Piece>, kSideCount> pieces;  // Each in order of their columns.
  GpuDetail gpu = GpuDetail::kUnused;
  // False where a GPU that the capture does not show may set the host's pace.
  bool knows_host = true;
  NodeId finish = 0;                // Its last step and all the work that that launched are done.
  std::vector<NodeId> unexplained;  // The ends of waits whose cause the capture lacks.
  std::vector<NodeId> collective_ends;
  std::vector<RowTransfer> transfers;  // The sends and receives of a typical step, in order.
  std::vector<std::pair<Wait, NodeId>> device_waits;  // The host's, each with its end.
};

struct JobModel {
  const trace::CaptureInfo& info() const { return records->info; }
  const WorkerRecords& worker(size_t row) const { return records->workers[grid.workers[row]]; }

  std::span<const Piece> Pieces(Side side, Cell cell) const;
  // From the end of the step before to the end of this one, on the host.
  Interval HostTime(Cell cell) const;
  // When the host did a piece of its work.
  Interval TimeOf(const Piece& piece) const {
    return {graph.time_ns(piece.node) - piece.ns, graph.time_ns(piece.node)};
  }
  // The GPU work that was launched in a step.
  std::span<const GpuWork> Launched(Cell cell) const;
  // Whether some member of its group has no record of it in the capture.
  bool LacksMember(const Collective& collective) const {
    return matches[collective.match].members < records->channels[collective.channel].members;
  }

  // Ends the building of the graph and the rows. Graph::Seal explains the argument.
  void Seal(int64_t slack_ns);

  // How much shorter a step would be, on average, with this work in place of the graph's own.
  int64_t GainNs(const Graph::Work& work, const std::vector<bool>& released = {}) const;

  // The model's checks of itself, as shares of a step. The first is by how much the replay with no
  // edit misses the measured time, and the second is the longest waiting with no known cause.
  double ReplayError() const;
  double UnexplainedShare() const;

  std::unique_ptr<Records> records;
  StepGrid grid;
  // A capture that is past the limit on memory is modelled in part.
  enum class Part : uint8_t { kWhole, kFirst, kSlowest, kLast } part = Part::kWhole;
  std::vector<Match> matches;
  Graph graph;
  std::vector<Row> rows;  // Empty where the grid has no column.
  std::vector<int64_t> replayed_finish_ns;
  int64_t mean_step_ns = 0;
  size_t typical_row = 0;  // The one whose steps take that long.
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_JOB_MODEL_H_
