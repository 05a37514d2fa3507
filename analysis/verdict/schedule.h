// A job as a graph of what waited for what, which can be replayed with some of its work shortened.
//
// Each node is a moment on one worker. It comes `work` after the latest of the moments that it
// depends on: the worker's previous one and, for the end of a collective, the members' arrivals.
// So a rank's waiting is never its work, and blame goes back to where the delay began.

#ifndef PROFCTL_ANALYSIS_VERDICT_SCHEDULE_H_
#define PROFCTL_ANALYSIS_VERDICT_SCHEDULE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/verdict.h"
#include "analysis/verdict/milestones.h"
#include "analysis/verdict/step_grid.h"

namespace profctl::analysis {

class Schedule {
 public:
  enum class Type : uint8_t {
    // The work before these is the worker's own.
    kStepStart,
    kArrival,
    kAwait,  // A GPU has nothing more to compute beside a communication kernel.
    kStepEnd,
    // The work before these is transfer.
    kDeparture,   // From a collective that the worker waited in.
    kCompletion,  // Of one that overlaps its work.
  };

  struct Node {
    bool is_own() const { return type <= Type::kStepEnd; }

    int64_t time_ns;
    uint32_t match = 0;  // The collective, for all its members.
    uint32_t row = 0;
    uint16_t name = 0;
    Type type;
    bool overlaps = false;
    // It is what the worker does once the step's last overlapping collective is complete.
    bool awaits_completion = false;
    // Its transfer is known, and should be like that of the same collective on a peer.
    bool is_comparable = false;
  };

  // For each node, in nanoseconds.
  using Work = std::vector<int64_t>;

  // Takes the collectives out of `milestones`.
  Schedule(Milestones& milestones, const StepGrid& grid);

  const StepGrid& grid() const { return grid_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const Work& work() const { return work_; }

  // A cell's nodes are those from Begin up to End, in order of time.
  size_t Begin(Cell cell) const { return cell_begins_[Index(cell)]; }
  size_t End(Cell cell) const { return cell_begins_[Index(cell) + 1]; }

  // The same for rows whose sends and receives come in the same order. 0 for one that has none.
  uint64_t TransferPattern(size_t row) const { return patterns_[row]; }

  // Of a node that belongs to a collective.
  uint32_t ChannelOf(const Node& node) const { return channels_[node.match]; }

  int64_t mean_step_ns() const { return mean_step_ns_; }

  // How much shorter a step would be, on average, with this work in place of the real.
  int64_t GainNs(const Work& work) const;

  std::vector<WorkerSteps> TakeTimes() { return std::move(times_); }

 private:
  struct Match {
    int64_t last_arrival_ns = 0;
    int64_t first_departure_ns = trace::kMaxTimeNs;  // Plus its clock's error. Not of a send.
    uint32_t arrivals = 0;
    uint32_t last_row = 0;
    uint32_t members = 0;
  };
  // When a node could have come, and when its worker began to wait for it.
  struct Ready {
    int64_t at_ns;
    int64_t since_ns;
    int64_t members_ns;  // When the last member came, of the collective that it waited for.
  };

  size_t Index(Cell cell) const { return (cell.row * grid_.columns()) + cell.column; }
  int64_t ErrorNs(const trace::CaptureInfo& info, size_t row) const;
  void AddCell(std::vector<Node>& nodes);
  void Order(const std::vector<Match>& matches, const trace::CaptureInfo& info);
  void Measure();

  // Goes through the nodes in order. `time_of(index, ready)` says when each comes.
  template <typename TimeOf>
  std::vector<int64_t> Replay(const TimeOf& time_of) const;

  const StepGrid& grid_;
  std::vector<Node> nodes_;  // By row and then by time.
  std::vector<uint32_t> cell_begins_;
  std::vector<uint32_t> order_;     // Each node after those that it depends on.
  std::vector<uint32_t> channels_;  // By match.
  Work work_;
  std::vector<uint64_t> patterns_;
  std::vector<WorkerSteps> times_;  // By row.
  int64_t mean_step_ns_ = 0;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_SCHEDULE_H_
