// Collectives that take longer, once every member has come, than the same ones do on the peers.

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "analysis/verdict/peer_work.h"
#include "analysis/verdict/quantiles.h"
#include "analysis/verdict/suspects.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

struct SlowRow {
  int64_t excess_ns = 0;
  int64_t usual_ns = 0;  // Of the transfers that are slow.
};

struct Evidence {
  Suspect suspect{{.cause = Cause::kTransfer}};
  std::map<size_t, SlowRow> rows;
  std::set<uint32_t> channels;
  std::map<uint16_t, int64_t> by_name;
};

void AddPeer(const Search& search, const PeerWork& peers, size_t peer, Evidence& evidence) {
  const size_t columns = search.schedule.grid().columns();
  std::vector<int64_t> excess = peers.LastingExcess(peer);
  SlowRow slow;
  for (size_t i = 0; i < excess.size(); ++i) {
    // Those who slept in a collective leave it a little later than the one who came last.
    if (excess[i] < std::max(peers.usual()[i] / 4, search.OfStep(0.001))) excess[i] = 0;
    slow.excess_ns += excess[i];
    slow.usual_ns += excess[i] > 0 ? peers.usual()[i] : 0;
  }
  if (slow.excess_ns <= Scale(peers.noise_ns(), 7 / std::sqrt(static_cast<double>(columns)))) {
    return;
  }
  evidence.rows[peers.row(peer)] = slow;
  for (size_t column = 0; column < columns; ++column) {
    const std::vector<size_t> nodes = peers.Nodes(peer, column);
    for (size_t i = 0; nodes.size() == excess.size() && i < nodes.size(); ++i) {
      if (excess[i] == 0) continue;
      const Schedule::Node& node = search.schedule.nodes()[nodes[i]];
      evidence.suspect.cuts.push_back(
          {nodes[i], std::clamp<int64_t>(search.work[nodes[i]], 0, excess[i])});
      evidence.channels.insert(search.schedule.ChannelOf(node));
      evidence.by_name[node.name] = trace::SaturatingAdd(evidence.by_name[node.name], excess[i]);
    }
  }
}

// A slow link shows in every group and pair that crosses it, so its rank is in the most of those.
// Between ranks that are in as many, it is the ones that lose the most time.
std::vector<size_t> FindCulprits(const Search& search, const Evidence& evidence) {
  std::map<size_t, std::set<uint32_t>> crossed;
  for (const Schedule::Node& node : search.schedule.nodes()) {
    if (node.type != Schedule::Type::kArrival) continue;
    if (const uint32_t channel = search.schedule.ChannelOf(node);
        evidence.channels.contains(channel))
      crossed[node.row].insert(channel);
  }
  const auto excess_ns = [&](size_t row) {
    return evidence.rows.contains(row) ? evidence.rows.at(row).excess_ns : 0;
  };
  std::pair<size_t, int64_t> most;
  for (const auto& [row, channels] : crossed) {
    most = std::max(most, {channels.size(), excess_ns(row)});
  }
  const auto is_transfer = [&](uint32_t channel) {
    return search.milestones.channels[channel].is_transfer;
  };
  // Which end of a pair's link waits says nothing of whose it is.
  if (std::ranges::all_of(evidence.channels, is_transfer)) most.second = 0;
  std::vector<size_t> rows;
  for (const auto& [row, channels] : crossed) {
    if (channels.size() == most.first && excess_ns(row) >= Scale(most.second, 0.7)) {
      rows.push_back(row);
    }
  }
  return rows;
}

// On a lane, a collective's end may be late for reasons of the rank's own. So each member gets the
// time of the quickest, and only whole groups can be slow.
Schedule::Work SureWork(const Search& search) {
  const auto& nodes = search.schedule.nodes();
  const auto is_unsure = [&](const Schedule::Node& node) {
    if (!node.is_comparable) return false;
    const Channel& channel = search.milestones.channels[search.schedule.ChannelOf(node)];
    return channel.is_on_lane && !channel.is_transfer;
  };
  Schedule::Work work = search.work;
  absl::flat_hash_map<uint32_t, int64_t> least_ns;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_unsure(nodes[i])) continue;
    int64_t& ns = least_ns.try_emplace(nodes[i].match, work[i]).first->second;
    ns = std::min(ns, work[i]);
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_unsure(nodes[i])) work[i] = least_ns[nodes[i].match];
  }
  return work;
}

}  // namespace

void FindSlowTransfers(Search& search) {
  const Schedule::Work work = SureWork(search);
  Evidence evidence;
  for (const Peers& rows : search.groups) {
    const PeerWork peers(search.schedule, work, rows, PeerWork::Part::kTransfer);
    for (size_t peer = 0; peer < peers.size(); ++peer) AddPeer(search, peers, peer, evidence);
  }
  if (evidence.by_name.empty()) return;
  Finding& finding = evidence.suspect.finding;
  for (const size_t row : FindCulprits(search, evidence)) {
    finding.workers.push_back(search.schedule.grid().workers[row]);
  }
  finding.where = search.milestones.name(KeyOfLargest(evidence.by_name));
  const SlowRow worst =
      std::ranges::max(evidence.rows | std::views::values, {}, &SlowRow::excess_ns);
  finding.elsewhere_ns = worst.usual_ns;
  finding.there_ns = worst.usual_ns + worst.excess_ns;
  finding.steps = search.schedule.grid().columns();
  finding.worst_step = finding.steps / 2;
  search.Add(std::move(evidence.suspect));
}

}  // namespace profctl::analysis
