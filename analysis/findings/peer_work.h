// One side's work in each step of some peers, side by side, with the edits so far applied.

#ifndef PROFCTL_ANALYSIS_FINDINGS_PEER_WORK_H_
#define PROFCTL_ANALYSIS_FINDINGS_PEER_WORK_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "analysis/findings/search.h"

namespace profctl::analysis {

// Nanoseconds, for each stretch of a step.
using ByStretch = std::vector<int64_t>;

// How many of the lowest of these sorted levels are a minority that a gap of `gap_ns` parts from
// all the others. Most are slow then, and the minority sets the norm. 0 if there is no such gap.
size_t CountQuickMinority(std::span<const int64_t> levels_ns, int64_t gap_ns);

class PeerWork {
 public:
  // Rows that do different work, as a pipeline's stages do, can be compared by how their steps
  // change. With kLevelled, each one's totals are shifted so that its ordinary step is like the
  // rest.
  enum class Totals : uint8_t { kAsMeasured, kLevelled };

  PeerWork(const Search& search, std::span<const size_t> rows, Side side,
           Totals totals = Totals::kAsMeasured);

  size_t size() const { return rows_.size(); }
  Side side() const { return side_; }
  bool is_levelled() const { return is_levelled_; }
  size_t row(size_t peer) const { return rows_[peer]; }
  size_t worker(size_t peer) const { return search_.model.grid.workers[rows_[peer]]; }

  int64_t Total(size_t peer, size_t column) const { return totals_[peer][column]; }
  std::vector<int64_t> Column(size_t column) const;
  ByStretch Stretches(Cell cell) const;

  // The peer that sets the norm in a step: the median one or, where most peers are slow throughout,
  // the median of the others.
  size_t UsualPeer(size_t column) const { return usual_peers_[column]; }
  // One of a peer's quicker steps, which a fault that comes and goes has spared.
  size_t OrdinaryColumn(size_t peer) const { return ordinary_columns_[peer]; }
  // The step that shows what a peer's step should have been like, if that is `norm_ns` long.
  Cell NormFor(size_t peer, size_t column, int64_t norm_ns) const;
  int64_t usual_ns() const { return usual_ns_; }
  const ByStretch& usual() const { return usual_; }
  // The deviation of one peer's step from another's, apart from any lasting difference.
  int64_t noise_ns() const { return noise_ns_; }
  // How far two peers' medians may be apart by chance.
  int64_t ChanceNs() const;

  // By how much a peer exceeds the norm: in the whole of each step, and in each stretch of most
  // steps. The second is empty if its stretches are not the usual ones.
  std::vector<int64_t> Above(size_t peer) const;
  ByStretch LastingExcess(size_t peer) const;
  // By how much one step exceeds another for certain, in each stretch. Empty if their stretches
  // differ.
  ByStretch Excess(Cell slow, Cell usual) const;
  // The same for the whole step, of which `estimate_ns` is the plain difference.
  int64_t SureExcessNs(Cell slow, Cell usual, int64_t estimate_ns) const;
  // How much more work than its total a step may have had.
  int64_t UnseenNs(Cell cell) const;
  bool has_estimates() const { return has_estimates_; }

  // Shortens a step by `ns`, in each stretch by its share of the positive `weights`, or of the work
  // if they do not fit.
  void AddCuts(size_t peer, size_t column, int64_t ns, ByStretch weights, Suspect& suspect) const;

 private:
  // The least and the most that the work of each stretch can be.
  std::pair<ByStretch, ByStretch> Bounds(Cell cell) const;
  void MeasureNoise();
  void ChooseUsualPeers(std::vector<size_t> among);
  std::vector<size_t> FindQuickPeers() const;
  void MeasureStretches(std::span<const size_t> quick);

  const Search& search_;
  std::vector<size_t> rows_;
  Side side_;
  bool is_levelled_;
  bool has_estimates_;
  std::vector<size_t> ordinary_columns_;
  std::vector<std::vector<int64_t>> totals_;
  std::vector<size_t> usual_peers_;
  std::vector<ByStretch> typical_;  // Each peer's medians.
  ByStretch usual_;
  int64_t usual_ns_ = 0;
  int64_t noise_ns_ = 0;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_PEER_WORK_H_
