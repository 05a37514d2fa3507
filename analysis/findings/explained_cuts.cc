#include "analysis/findings/explained_cuts.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "analysis/findings/peer_work.h"
#include "analysis/quantiles.h"

namespace profctl::analysis {

void MoveCuts(const JobModel& model, const StepProfile& profile, Suspect& suspect) {
  const StepProfile::Time time = StepProfile::Lookup(profile.spans, suspect.finding.where);
  const int64_t excess_ns = suspect.examples[0].excess_ns;
  if (time.total < static_cast<double>(excess_ns) * profile.cells) return;
  std::vector<size_t> rows;
  rows.reserve(suspect.finding.workers.size());
  for (const size_t worker : suspect.finding.workers) {
    rows.push_back(std::ranges::lower_bound(model.grid.workers, worker) -
                   model.grid.workers.begin());
  }
  const std::vector<Peers> no_groups;
  const Search unedited{.model = model, .groups = no_groups, .work = model.graph.work()};
  const PeerWork stage(unedited, rows, Side::kHost);
  suspect.cuts.clear();
  for (size_t peer = 0; peer < stage.size(); ++peer) {
    for (size_t column = 0; column < model.grid.columns(); ++column) {
      ByStretch weights(stage.Stretches({rows[peer], column}).size());
      for (size_t i = 0; i < std::min(weights.size(), time.by_stretch.size()); ++i) {
        weights[i] = static_cast<int64_t>(time.by_stretch[i] / profile.cells);
      }
      stage.AddCuts(peer, column, excess_ns, std::move(weights), suspect);
    }
  }
}

void CutTransfers(const JobModel& model, const StepProfile& slow, const StepProfile& usual,
                  Suspect& suspect) {
  absl::flat_hash_set<uint32_t> matches;
  double transfers_ns = 0;
  for (const Suspect::Example& example : suspect.examples) {
    for (const Piece& piece : model.Pieces(Side::kTransfer, example.slow)) {
      if (!model.matches[piece.match].ends_late) continue;
      matches.insert(piece.match);
      transfers_ns += static_cast<double>(piece.ns) / static_cast<double>(suspect.examples.size());
    }
  }
  const double kept_ns = (slow.others_preempted_ns - usual.others_preempted_ns) / slow.cells;
  if (kept_ns <= 0 || transfers_ns == 0 || slow.own_ns <= usual.own_ns) return;
  const double share = std::min(1 - (usual.own_ns / slow.own_ns), kept_ns / transfers_ns);
  for (const Row& row : model.rows) {
    for (const Piece& piece : row.of(Side::kTransfer)) {
      if (matches.contains(piece.match))
        suspect.cuts.push_back({piece.node, Scale(piece.ns, share)});
    }
  }
}

}  // namespace profctl::analysis
