// A pipeline's stage that has more work than the others. The edit gives it as much as they have.

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/findings/peer_work.h"
#include "analysis/findings/search.h"
#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

// Its work in an ordinary step, so that a pause in every other one is not taken for imbalance.
int64_t LevelNs(const PeerWork& stage, size_t columns) {
  std::vector<int64_t> totals_ns;
  totals_ns.reserve(columns);
  for (size_t column = 0; column < columns; ++column) {
    totals_ns.push_back(stage.Total(stage.UsualPeer(column), column));
  }
  return Quantile(std::move(totals_ns), kOrdinaryQuantile);
}

// Stages have different stretches, so each stretch is compared with the other stage's of the same
// place by length.
ByStretch ExcessOver(const ByStretch& slow, ByStretch usual) {
  std::vector<size_t> order(slow.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&slow](size_t i) { return slow[i]; });
  std::ranges::sort(usual, std::greater());
  usual.resize(slow.size());
  ByStretch excess(slow.size());
  for (size_t i = 0; i < order.size(); ++i) excess[order[i]] = slow[order[i]] - usual[i];
  return excess;
}

void AddStage(Search& search, const PeerWork& stage, const PeerWork& usual, int64_t excess_ns) {
  Suspect suspect{{.kind = FindingKind::kUnbalancedStage}, stage.side()};
  // Layers on a GPU are slower alike in the forward and the backward pass.
  const ByStretch weights =
      stage.side() == Side::kHost ? ExcessOver(stage.usual(), usual.usual()) : ByStretch();
  for (size_t peer = 0; peer < stage.size(); ++peer) {
    suspect.finding.workers.push_back(stage.worker(peer));
  }
  for (size_t column = 0; column < search.columns(); ++column) {
    for (size_t peer = 0; peer < stage.size(); ++peer) {
      stage.AddCuts(peer, column, excess_ns, weights, suspect);
    }
    suspect.examples.push_back({{stage.row(stage.UsualPeer(column)), column},
                                {usual.row(usual.UsualPeer(column)), column},
                                excess_ns});
  }
  search.Add(std::move(suspect));
}

void CompareStages(Search& search, const std::vector<PeerWork>& stages) {
  std::vector<int64_t> levels_ns;
  levels_ns.reserve(stages.size());
  for (const PeerWork& stage : stages) levels_ns.push_back(LevelNs(stage, search.columns()));
  // Two ranks that only take turns, as a server and its client do, gain nothing from equal shares.
  if (const auto [lighter_ns, heavier_ns] = std::ranges::minmax(levels_ns);
      stages.size() == 2 && stages[0].size() == stages[1].size() &&
      Scale(lighter_ns, 1 - kStageOverlap) <= search.model.mean_step_ns - heavier_ns) {
    return;
  }
  std::vector<int64_t> norms_ns = levels_ns;
  std::ranges::sort(norms_ns);
  if (const size_t quick = CountQuickMinority(norms_ns, search.OfStep(kMajorityGap)); quick > 0) {
    norms_ns.resize(quick);
  }
  const int64_t usual_ns = LowerMedian(std::move(norms_ns));
  const PeerWork& usual = stages[std::ranges::find(levels_ns, usual_ns) - levels_ns.begin()];
  const size_t middle = search.columns() / 2;
  const int64_t most_ns = usual_ns + usual.UnseenNs({usual.row(usual.UsualPeer(middle)), middle});
  for (size_t i = 0; i < stages.size(); ++i) {
    if (levels_ns[i] - most_ns >= search.OfStep(kLeastCost) &&
        search.CanBlame(stages[i].row(0), stages[i].side())) {
      AddStage(search, stages[i], usual, levels_ns[i] - most_ns);
    }
  }
}

}  // namespace

void FindUnbalancedStages(Search& search) {
  for (const Pipeline& pipeline : FindPipelines(search.model, search.groups)) {
    std::vector<size_t> rows;
    for (const Peers* stage : pipeline) {
      rows.insert(rows.end(), stage->rows.begin(), stage->rows.end());
    }
    for (const Side side : search.OwnSides(rows)) {
      std::vector<PeerWork> stages;
      stages.reserve(pipeline.size());
      for (const Peers* stage : pipeline) stages.emplace_back(search, stage->rows, side);
      CompareStages(search, stages);
    }
  }
}

}  // namespace profctl::analysis
