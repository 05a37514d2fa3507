// Collectives that take longer, once every member has come, than the same ones do on the peers. The
// edit makes them as quick as there.

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "analysis/findings/peer_work.h"
#include "analysis/findings/search.h"
#include "analysis/quantiles.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

struct SlowRow {
  int64_t excess_ns = 0;
  int64_t usual_ns = 0;  // Of the transfers that are slow.
};

struct Evidence {
  Suspect suspect{{.cause = Cause::kTransfer}, Side::kTransfer};
  std::map<size_t, SlowRow> rows;
  std::set<uint32_t> channels;
  std::map<uint16_t, int64_t> by_name;
};

void AddEvidence(const Search& search, const PeerWork& peers, size_t peer, Evidence& evidence) {
  ByStretch excess = peers.LastingExcess(peer);
  SlowRow slow;
  for (size_t i = 0; i < excess.size(); ++i) {
    const int64_t least_ns =
        std::max(Scale(peers.usual()[i], kSlowTransfer), search.OfStep(kLeastTransferExcess));
    if (excess[i] < least_ns) excess[i] = 0;
    slow.excess_ns += excess[i];
    slow.usual_ns += excess[i] > 0 ? peers.usual()[i] : 0;
  }
  if (slow.excess_ns <= peers.ChanceNs()) return;
  evidence.rows[peers.row(peer)] = slow;
  for (size_t column = 0; column < search.columns(); ++column) {
    const auto pieces = search.model.Pieces(Side::kTransfer, {peers.row(peer), column});
    for (size_t i = 0; pieces.size() == excess.size() && i < pieces.size(); ++i) {
      if (excess[i] == 0) continue;
      const Match& match = search.model.matches[pieces[i].match];
      evidence.suspect.cuts.push_back(
          {pieces[i].node, std::min(search.Left(pieces[i]), excess[i])});
      evidence.channels.insert(match.channel);
      evidence.by_name[match.name] = trace::SaturatingAdd(evidence.by_name[match.name], excess[i]);
    }
  }
}

// A slow link shows in every group and pair that crosses it, so its rank is in the most of those.
// Between ranks that are in as many, it is the ones that lose the most time.
std::vector<size_t> FindCulprits(const JobModel& model, const Evidence& evidence) {
  std::map<size_t, std::set<uint32_t>> crossed;
  for (size_t row = 0; row < model.rows.size(); ++row) {
    for (const Collective& each : model.worker(row).collectives) {
      if (evidence.channels.contains(each.channel)) crossed[row].insert(each.channel);
    }
  }
  const auto excess_ns = [&](size_t row) {
    return evidence.rows.contains(row) ? evidence.rows.at(row).excess_ns : 0;
  };
  std::pair<size_t, int64_t> most;
  for (const auto& [row, channels] : crossed) {
    most = std::max(most, {channels.size(), excess_ns(row)});
  }
  const auto is_transfer = [&](uint32_t channel) {
    return model.records->channels[channel].is_transfer;
  };
  // Which end of a pair's link waits says nothing of whose it is.
  if (std::ranges::all_of(evidence.channels, is_transfer)) most.second = 0;
  std::vector<size_t> rows;
  for (const auto& [row, channels] : crossed) {
    if (channels.size() == most.first && excess_ns(row) >= Scale(most.second, kSlowLinkShare)) {
      rows.push_back(row);
    }
  }
  return rows;
}

// Where a member's end may be late for reasons of its own, each gets the time of the quickest. So
// only whole groups can be slow there.
Search WithoutLateEnds(const Search& search) {
  const JobModel& model = search.model;
  std::vector<const Piece*> unsure;
  absl::flat_hash_map<uint32_t, int64_t> least_ns;
  for (const Row& row : model.rows) {
    for (const Piece& piece : row.of(Side::kTransfer)) {
      const Match& match = model.matches[piece.match];
      if (!match.ends_late || model.records->channels[match.channel].is_transfer) continue;
      unsure.push_back(&piece);
      int64_t& ns = least_ns.try_emplace(piece.match, piece.ns).first->second;
      ns = std::min(ns, piece.ns);
    }
  }
  Search sure{.model = model, .groups = search.groups, .work = search.work};
  for (const Piece* piece : unsure) sure.work[piece->node] -= piece->ns - least_ns[piece->match];
  return sure;
}

}  // namespace

void FindSlowTransfers(Search& search) {
  if (search.model.matches.empty()) return;
  const Search sure = WithoutLateEnds(search);
  Evidence evidence;
  for (const Peers& group : search.groups) {
    const PeerWork peers(sure, group.rows, Side::kTransfer);
    for (size_t peer = 0; peer < peers.size(); ++peer) AddEvidence(search, peers, peer, evidence);
  }
  if (evidence.by_name.empty()) return;
  Finding& finding = evidence.suspect.finding;
  for (const size_t row : FindCulprits(search.model, evidence)) {
    finding.workers.push_back(search.model.grid.workers[row]);
  }
  finding.where = search.model.records->name(KeyOfLargest(evidence.by_name));
  const SlowRow worst =
      std::ranges::max(evidence.rows | std::views::values, {}, &SlowRow::excess_ns);
  finding.elsewhere_ns = worst.usual_ns;
  finding.there_ns = worst.usual_ns + worst.excess_ns;
  finding.steps = search.columns();
  finding.worst_step = finding.steps / 2;
  search.Add(std::move(evidence.suspect));
}

}  // namespace profctl::analysis
