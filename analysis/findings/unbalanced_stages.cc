// A pipeline's stage that has more work than the others. The edit gives it as much as the median
// stage has. Roles of the same size that send to each other are stages.

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "analysis/findings/peer_work.h"
#include "analysis/findings/search.h"
#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

void CompareStages(Search& search, const std::vector<PeerWork>& stages) {
  std::vector<int64_t> levels;
  levels.reserve(stages.size());
  for (const PeerWork& stage : stages) levels.push_back(stage.usual_ns());
  const int64_t usual_ns = LowerMedian(levels);
  const PeerWork& usual = stages[std::ranges::find(levels, usual_ns) - levels.begin()];
  for (const PeerWork& stage : stages) {
    const int64_t excess_ns = stage.usual_ns() - usual_ns;
    if (excess_ns < search.OfStep(kLeastCost) || !search.CanBlame(stage.row(0), stage.side())) {
      continue;
    }
    Suspect suspect{{.kind = FindingKind::kUnbalancedStage}, stage.side()};
    for (size_t peer = 0; peer < stage.size(); ++peer) {
      suspect.finding.workers.push_back(stage.worker(peer));
    }
    for (size_t column = 0; column < search.columns(); ++column) {
      for (size_t peer = 0; peer < stage.size(); ++peer) {
        stage.AddCuts(peer, column, excess_ns, {}, suspect);
      }
      suspect.examples.push_back({{stage.row(stage.UsualPeer(column)), column},
                                  {usual.row(usual.UsualPeer(column)), column},
                                  excess_ns});
    }
    search.Add(std::move(suspect));
  }
}

}  // namespace

void FindUnbalancedStages(Search& search) {
  std::map<std::string_view, std::vector<const Peers*>> pipelines;  // By job.
  const auto worker_of = [&](const Peers& group) -> const trace::WorkerInfo& {
    return search.model.info().workers[search.model.grid.workers[group.rows[0]]];
  };
  for (const Peers& group : search.groups) {
    if (group.has_transfers) pipelines[worker_of(group).job].push_back(&group);
  }
  for (const auto& [job, groups] : pipelines) {
    std::vector<size_t> rows;
    bool are_stages = groups.size() > 1;
    for (const Peers* group : groups) {
      rows.insert(rows.end(), group->rows.begin(), group->rows.end());
      are_stages &= worker_of(*group).role.empty() || group->rows.size() == groups[0]->rows.size();
    }
    if (!are_stages) continue;
    for (const Side side : search.OwnSides(rows)) {
      std::vector<PeerWork> stages;
      stages.reserve(groups.size());
      for (const Peers* group : groups) stages.emplace_back(search, group->rows, side);
      CompareStages(search, stages);
    }
  }
}

}  // namespace profctl::analysis
