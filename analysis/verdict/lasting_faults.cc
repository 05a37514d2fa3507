// Faults that are there in most steps.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "analysis/verdict/peer_work.h"
#include "analysis/verdict/quantiles.h"
#include "analysis/verdict/suspects.h"

namespace profctl::analysis {
namespace {

struct SlowPeer {
  size_t peer;
  int64_t excess_ns;
  // For each node, where it is slow only between some collectives, and quick between others.
  std::vector<int64_t> in_parts;
};

// The lower quartile of a peer's excess at the nodes where `parts` has any.
int64_t LowExcess(const PeerWork& peers, size_t peer, const std::vector<int64_t>& parts,
                  size_t columns) {
  std::vector<int64_t> sums_ns(columns);
  for (size_t column = 0; column < columns; ++column) {
    const std::vector<int64_t> excess = peers.Excess(peer, column);
    for (size_t i = 0; i < excess.size(); ++i) sums_ns[column] += parts[i] > 0 ? excess[i] : 0;
  }
  return Quantile(std::move(sums_ns), 0.25);
}

// Each step that a capture is short of doubles the least excess, and every step must have it.
bool IsGlaring(const Search& search, const PeerWork& peers, size_t peer) {
  const size_t columns = search.schedule.grid().columns();
  const int64_t least_ns =
      search.OfStep(std::ldexp(kMinCost, static_cast<int>(kEnoughSteps - columns)));
  for (size_t column = 0; column < columns; ++column) {
    if (peers.Total(peer, column) - peers.Total(peers.UsualPeer(column), column) < least_ns)
      return false;
  }
  return true;
}

// Those whose median is above the others' by more than chance explains, the slowest first.
std::vector<SlowPeer> FindSlowPeers(const Search& search, const PeerWork& peers) {
  const size_t columns = search.schedule.grid().columns();
  std::vector<int64_t> levels;
  std::vector<int64_t> low_levels;
  for (size_t peer = 0; peer < peers.size(); ++peer) {
    std::vector<int64_t> above(columns);
    for (size_t column = 0; column < columns; ++column) {
      above[column] = peers.Total(peer, column) - peers.Total(peers.UsualPeer(column), column);
    }
    low_levels.push_back(Quantile(above, 0.25));
    levels.push_back(LowerMedian(std::move(above)));
  }
  // Four standard errors of a difference between two medians.
  const int64_t chance_ns = Scale(peers.noise_ns(), 7 / std::sqrt(static_cast<double>(columns)));
  const int64_t usual_ns = LowerMedian(levels);
  std::vector<SlowPeer> slow;
  for (size_t peer = 0; peer < peers.size(); ++peer) {
    if (columns < kEnoughSteps && !IsGlaring(search, peers, peer)) continue;
    const int64_t excess_ns = levels[peer] - usual_ns;
    const int64_t least_ns = std::max(search.OfStep(kMinCost), chance_ns);
    std::vector<int64_t> parts = peers.LastingExcess(peer);
    int64_t parts_ns = 0;
    for (int64_t& ns : parts) parts_ns += ns = ns >= least_ns ? ns : 0;
    // One that is slow in only about half of the steps has a passing fault.
    const auto lasts = [&](int64_t low_ns, int64_t ns) {
      return low_ns + std::min(2 * peers.noise_ns(), search.OfStep(kMinCost)) >= ns / 3;
    };
    if (parts_ns >= least_ns && parts_ns > 2 * excess_ns &&
        lasts(LowExcess(peers, peer, parts, columns), parts_ns)) {
      slow.push_back({peer, parts_ns, std::move(parts)});
    } else if (excess_ns >= least_ns && lasts(low_levels[peer] - usual_ns, excess_ns)) {
      slow.push_back({peer, excess_ns});
    }
  }
  std::ranges::stable_sort(slow, std::greater(), &SlowPeer::excess_ns);
  return slow;
}

// The peer keeps its ordinary noise, as it would if it were fixed.
void AddPeer(const Search& search, const PeerWork& peers, const SlowPeer& slow, Suspect& suspect) {
  const std::vector<int64_t> lasting = peers.LastingExcess(slow.peer);
  for (size_t column = 0; column < search.schedule.grid().columns(); ++column) {
    if (!slow.in_parts.empty()) {
      const size_t other = (slow.peer + 1 + (column % (peers.size() - 1))) % peers.size();
      peers.AddCuts(slow.peer, column, slow.excess_ns, slow.in_parts, suspect);
      suspect.examples.push_back(
          {{peers.row(slow.peer), column}, {peers.row(other), column}, slow.excess_ns});
      continue;
    }
    const size_t usual = peers.UsualPeer(column);
    const int64_t ns = peers.Total(slow.peer, column) - peers.Total(usual, column);
    const bool is_typical = std::abs(ns - slow.excess_ns) <= 3 * peers.noise_ns();
    if (is_typical) {
      peers.AddCuts(slow.peer, column, slow.excess_ns, lasting, suspect);
    } else {
      peers.AddCuts(slow.peer, column, ns, peers.Excess(slow.peer, column), suspect);
    }
    if (4 * ns > slow.excess_ns) {
      suspect.examples.push_back({{peers.row(slow.peer), column}, {peers.row(usual), column}, ns});
    }
  }
}

void FindStragglers(Search& search, const Peers& rows) {
  // Each of so many is explained by itself, and the rest together.
  constexpr size_t kMaxApart = 16;
  const PeerWork peers(search.schedule, search.work, rows, PeerWork::Part::kOwn);
  std::vector<Suspect> suspects;
  for (const SlowPeer& slow : FindSlowPeers(search, peers)) {
    if (suspects.size() < kMaxApart) suspects.emplace_back();
    suspects.back().finding.workers.push_back(search.schedule.grid().workers[rows[slow.peer]]);
    AddPeer(search, peers, slow, suspects.back());
  }
  for (Suspect& suspect : suspects) search.Add(std::move(suspect));
}

// Roles of the same size that send to each other are a pipeline's stages.
void FindUnbalancedStages(Search& search) {
  std::vector<PeerWork> stages;
  std::vector<int64_t> levels;
  for (const Peers& rows : search.groups) {
    if (search.schedule.TransferPattern(rows[0]) == 0) continue;
    levels.push_back(
        stages.emplace_back(search.schedule, search.work, rows, PeerWork::Part::kOwn).usual_ns());
  }
  if (stages.size() < 2) return;
  const auto has_role = [&](const PeerWork& stage) {
    return !search.milestones.info.workers[search.schedule.grid().workers[stage.row(0)]]
                .role.empty();
  };
  if (std::ranges::any_of(stages, [&](const PeerWork& stage) {
        return has_role(stage) && stage.size() != stages[0].size();
      }))
    return;

  const int64_t usual_ns = LowerMedian(levels);
  const PeerWork& usual = stages[std::ranges::find(levels, usual_ns) - levels.begin()];
  for (const PeerWork& stage : stages) {
    const int64_t excess_ns = stage.usual_ns() - usual_ns;
    if (excess_ns < search.OfStep(kMinCost)) continue;
    Suspect suspect{{.kind = FindingKind::kUnbalancedStage}};
    for (size_t peer = 0; peer < stage.size(); ++peer) {
      suspect.finding.workers.push_back(search.schedule.grid().workers[stage.row(peer)]);
    }
    for (size_t column = 0; column < search.schedule.grid().columns(); ++column) {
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

void FindLastingFaults(Search& search) {
  for (const Peers& rows : search.groups) {
    if (rows.size() > 1) FindStragglers(search, rows);
  }
  if (search.schedule.grid().columns() >= kEnoughSteps) FindUnbalancedStages(search);
}

}  // namespace profctl::analysis
