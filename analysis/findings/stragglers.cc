// Ranks that are slower than their peers in most steps. The edit makes each like its peers.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <optional>
#include <utility>

#include "analysis/findings/peer_work.h"
#include "analysis/findings/search.h"
#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

struct SlowPeer {
  size_t peer;
  int64_t excess_ns;
  // Set if it is slow only between some collectives, and quick between others.
  ByStretch in_parts;
};

// A peer's excess in each step, in the stretches where `parts` has any.
std::vector<int64_t> ExcessIn(const PeerWork& peers, size_t peer, const ByStretch& parts,
                              size_t columns) {
  std::vector<int64_t> sums_ns(columns);
  for (size_t column = 0; column < columns; ++column) {
    const ByStretch own = peers.Stretches({peers.row(peer), column});
    for (size_t i = 0; own.size() == parts.size() && i < own.size(); ++i) {
      sums_ns[column] += parts[i] > 0 ? own[i] - peers.usual()[i] : 0;
    }
  }
  return sums_ns;
}

std::optional<SlowPeer> MeasurePeer(const Search& search, const PeerWork& peers, size_t peer) {
  const size_t columns = search.columns();
  const std::vector<int64_t> above = peers.Above(peer);
  // Each step that a capture is short of doubles the least excess, and every step must have it.
  if (columns < kEnoughSteps &&
      std::ranges::min(above) <
          search.OfStep(std::ldexp(kLeastCost, static_cast<int>(kEnoughSteps - columns)))) {
    return std::nullopt;
  }
  const int64_t least_ns = std::max(search.OfStep(kLeastCost), peers.ChanceNs());
  const auto lasts = [&](const std::vector<int64_t>& by_step, int64_t ns) {
    const int64_t leeway_ns = std::min(2 * peers.noise_ns(), search.OfStep(kLeastCost));
    return ns >= least_ns &&
           Quantile(by_step, kOrdinaryQuantile) + leeway_ns >= Scale(ns, kLastingShare);
  };
  const int64_t excess_ns = LowerMedian(above);
  ByStretch parts = peers.LastingExcess(peer);
  int64_t parts_ns = 0;
  for (int64_t& ns : parts) parts_ns += ns = ns >= least_ns ? ns : 0;
  if (!peers.has_estimates() && parts_ns > 0 && parts_ns / kLocalFaultFactor > excess_ns &&
      lasts(ExcessIn(peers, peer, parts, columns), parts_ns)) {
    return SlowPeer{peer, parts_ns, std::move(parts)};
  }
  return lasts(above, excess_ns) ? std::optional(SlowPeer{peer, excess_ns}) : std::nullopt;
}

// The peer keeps its ordinary noise, as it would if it were fixed.
void AddSlowPeer(const Search& search, const PeerWork& peers, const SlowPeer& slow,
                 Suspect& suspect) {
  suspect.finding.workers.push_back(peers.worker(slow.peer));
  const size_t row = peers.row(slow.peer);
  if (!slow.in_parts.empty()) {
    suspect.is_partial = true;
    // The peer that is quickest where this one loses most.
    const size_t worst = std::ranges::max_element(slow.in_parts) - slow.in_parts.begin();
    std::pair<int64_t, size_t> other(slow.excess_ns, slow.peer);
    for (size_t peer = 0; peer < peers.size(); ++peer) {
      const ByStretch excess = peers.LastingExcess(peer);
      if (!excess.empty()) other = std::min(other, {std::abs(excess[worst]), peer});
    }
    for (size_t column = 0; column < search.columns(); ++column) {
      peers.AddCuts(slow.peer, column, slow.excess_ns, slow.in_parts, suspect);
      suspect.examples.push_back(
          {{row, column}, {peers.row(other.second), column}, slow.excess_ns});
    }
    return;
  }
  const std::vector<int64_t> above = peers.Above(slow.peer);
  for (size_t column = 0; column < search.columns(); ++column) {
    const int64_t ns = above[column];
    const Suspect::Example example{{row, column}, {peers.row(peers.UsualPeer(column)), column}, ns};
    const bool is_typical = std::abs(ns - slow.excess_ns) / kTypicalDeviations <= peers.noise_ns();
    peers.AddCuts(slow.peer, column, is_typical ? slow.excess_ns : ns,
                  peers.Excess(example.slow, example.usual), suspect);
    if (ns > Scale(slow.excess_ns, kExampleShare)) {
      suspect.examples.push_back(example);
    }
  }
}

void FindAmong(Search& search, const PeerWork& peers) {
  // Each of so many is explained by itself, and the rest together.
  constexpr size_t kMaxApart = 16;
  std::vector<SlowPeer> slow;
  for (size_t peer = 0; peer < peers.size(); ++peer) {
    if (!search.CanBlame(peers.row(peer), peers.side())) continue;
    if (std::optional<SlowPeer> found = MeasurePeer(search, peers, peer)) {
      slow.push_back(std::move(*found));
    }
  }
  std::ranges::stable_sort(slow, std::greater(), &SlowPeer::excess_ns);
  std::vector<Suspect> suspects;
  for (const SlowPeer& each : slow) {
    if (suspects.size() < kMaxApart) suspects.push_back({.side = peers.side()});
    AddSlowPeer(search, peers, each, suspects.back());
  }
  for (Suspect& suspect : suspects) search.Add(std::move(suspect));
}

}  // namespace

void FindStragglers(Search& search) {
  for (const Peers& group : search.groups) {
    if (group.rows.size() < 2) continue;
    for (const Side side : search.OwnSides(group.rows)) {
      FindAmong(search, PeerWork(search, group.rows, side));
    }
  }
}

}  // namespace profctl::analysis
