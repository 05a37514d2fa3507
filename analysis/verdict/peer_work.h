// The work of some rows that should be alike, in each step and in each part of a step.

#ifndef PROFCTL_ANALYSIS_VERDICT_PEER_WORK_H_
#define PROFCTL_ANALYSIS_VERDICT_PEER_WORK_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/verdict/schedule.h"
#include "analysis/verdict/suspect.h"

namespace profctl::analysis {

class PeerWork {
 public:
  enum class Part : uint8_t { kOwn, kTransfer };

  // It keeps the totals as they are now, and refers to `work` for single nodes.
  PeerWork(const Schedule& schedule, const Schedule::Work& work, std::span<const size_t> rows,
           Part part);

  // A peer is an index into the rows.
  size_t size() const { return rows_.size(); }
  size_t row(size_t peer) const { return rows_[peer]; }
  int64_t Total(size_t peer, size_t column) const { return totals_[peer][column]; }
  std::vector<int64_t> Column(size_t column) const;

  // The peer whose total in that step is the lower median.
  size_t UsualPeer(size_t column) const { return usual_peers_[column]; }
  int64_t usual_ns() const { return usual_ns_; }

  // The standard deviation of a peer's total from step to step, apart from what all share.
  int64_t noise_ns() const { return noise_ns_; }

  // For each of a step's nodes, by how much the peer's work there is usually above the others'.
  std::vector<int64_t> LastingExcess(size_t peer) const;
  // The same in one step. Empty where that has other nodes than steps usually do.
  std::vector<int64_t> Excess(size_t peer, size_t column) const;

  // For each of a step's nodes.
  const std::vector<int64_t>& usual() const { return usual_; }

  std::vector<size_t> Nodes(size_t peer, size_t column) const;

  // Takes `ns` off a step's nodes in proportion to `excess`, or else to their work.
  void AddCuts(size_t peer, size_t column, int64_t ns, std::vector<int64_t> excess,
               Suspect& suspect) const;

 private:
  void MeasureNoise();
  void MeasureNodes();

  const Schedule& schedule_;
  const Schedule::Work& work_;
  std::span<const size_t> rows_;
  Part part_;
  std::vector<std::vector<int64_t>> totals_;
  std::vector<size_t> usual_peers_;
  int64_t usual_ns_ = 0;
  int64_t noise_ns_ = 0;
  std::vector<std::vector<int64_t>>
      typical_;                 // By peer and node, over the steps of the usual form.
  std::vector<int64_t> usual_;  // By node, over the peers.
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_PEER_WORK_H_
