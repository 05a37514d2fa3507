// Faults that strike single steps of single ranks, once the lasting ones are fixed.

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "analysis/verdict/peer_work.h"
#include "analysis/verdict/quantiles.h"
#include "analysis/verdict/suspects.h"

namespace profctl::analysis {
namespace {

// Anything shorter is what an operating system does to every thread.
constexpr int64_t kMinHitNs = 500'000;
// Work that differs between ranks by this share of itself in every step is uneven, and no noise.
constexpr double kUnevenNoise = 0.06;

// One step of one rank that took too long.
struct Hit {
  const PeerWork* peers;
  size_t peer;
  Suspect::Example example;
};

bool IsRare(size_t steps, size_t of) { return steps <= std::max<size_t>(of / 10, 1); }

// Returns whether the work is uneven throughout.
bool FindHits(const Search& search, const PeerWork& peers, std::vector<Hit>& hits) {
  const size_t columns = search.schedule.grid().columns();
  const bool is_uneven = Ratio(peers.noise_ns(), peers.usual_ns()) >= kUnevenNoise &&
                         4 * peers.noise_ns() >= kMinHitNs;
  std::vector<int64_t> medians;
  medians.reserve(columns);
  for (size_t column = 0; column < columns; ++column) {
    medians.push_back(is_uneven && peers.size() > 2 ? Median(peers.Column(column))
                                                    : LowerMedian(peers.Column(column)));
  }
  // Where all ranks stall together, as for a checkpoint, the measure is an ordinary step.
  const int64_t ordinary_ns = LowerMedian(medians);
  const auto ordinary =
      static_cast<size_t>(std::ranges::find(medians, ordinary_ns) - medians.begin());
  const auto all_stall = [&](int64_t ns) {
    return ns - ordinary_ns >= std::max(search.OfStep(0.5), ordinary_ns);
  };
  const bool stalls_are_rare = IsRare(std::ranges::count_if(medians, all_stall), columns);

  const int64_t limit_ns =
      is_uneven ? 1 : std::max({5 * peers.noise_ns(), search.OfStep(kMinCost), kMinHitNs});
  for (size_t column = 0; column < columns; ++column) {
    const bool together = stalls_are_rare && all_stall(medians[column]);
    for (size_t peer = 0; peer < peers.size(); ++peer) {
      const int64_t ns = peers.Total(peer, column) - (together ? ordinary_ns : medians[column]);
      if (ns < limit_ns) continue;
      const Cell usual = together ? Cell{peers.row(peer), ordinary}
                                  : Cell{peers.row(peers.UsualPeer(column)), column};
      hits.push_back({&peers, peer, {{peers.row(peer), column}, usual, ns}});
    }
  }
  return is_uneven;
}

// The size of the hit that the middle of all their time falls in.
int64_t TypicalSize(std::vector<Hit>& hits) {
  std::ranges::stable_sort(hits, std::greater(),
                           [](const Hit& hit) { return hit.example.excess_ns; });
  double left_ns = 0;
  for (const Hit& hit : hits) left_ns += static_cast<double>(hit.example.excess_ns) / 2;
  for (const Hit& hit : hits) {
    left_ns -= static_cast<double>(hit.example.excess_ns);
    if (left_ns <= 0) return hit.example.excess_ns;
  }
  return 0;
}

void AddSuspect(Search& search, std::span<const Hit> hits, bool is_sought = false) {
  std::map<size_t, double> by_row;
  std::set<size_t> columns;
  double all_ns = 0;
  for (const Hit& hit : hits) {
    by_row[hit.example.slow.row] += static_cast<double>(hit.example.excess_ns);
    all_ns += static_cast<double>(hit.example.excess_ns);
    columns.insert(hit.example.slow.column);
  }
  const size_t top_row = KeyOfLargest(by_row);
  const bool is_one_rank = by_row[top_row] >= 0.85 * all_ns;
  Suspect suspect{.is_lasting = false, .is_sought = is_sought};
  if (IsRare(columns.size(), search.schedule.grid().columns()) || columns.size() <= 2) {
    suspect.finding.kind = FindingKind::kStall;
  } else if (!is_one_rank) {
    suspect.finding.kind = FindingKind::kRotatingStraggler;
  }
  for (const auto& [row, ns] : by_row) {
    if (!is_one_rank || row == top_row) {
      suspect.finding.workers.push_back(search.schedule.grid().workers[row]);
    }
  }
  for (const auto& [peers, peer, example] : hits) {
    if (is_one_rank && example.slow.row != top_row) continue;
    const size_t column = example.slow.column;
    peers->AddCuts(peer, column, example.excess_ns, peers->Excess(peer, column), suspect);
    suspect.examples.push_back(example);
  }
  search.Add(std::move(suspect));
}

// A few ranks that are hit again and again are each a straggler, perhaps for different reasons.
void AddSuspects(Search& search, std::span<const Hit> hits) {
  constexpr size_t kMaxApart = 4;
  const StepGrid& grid = search.schedule.grid();
  std::map<size_t, std::vector<Hit>> by_row;
  for (const Hit& hit : hits) by_row[hit.example.slow.row].push_back(hit);
  std::erase_if(by_row, [&](const auto& row) {
    return row.second.size() < 5 || IsRare(row.second.size(), grid.columns());
  });
  size_t theirs = 0;
  for (const auto& [row, own] : by_row) theirs += own.size();
  if (by_row.size() > std::min(kMaxApart, grid.rows() / 2) || 100 * theirs < 85 * hits.size()) {
    return AddSuspect(search, hits);
  }
  for (const auto& [row, own] : by_row) AddSuspect(search, own);
}

// In a long run of short steps, noise adds up to more than one stall, and would hide it.
void TakeSoughtStalls(Search& search, std::vector<Hit>& hits) {
  constexpr int64_t kLeastNs = 100'000'000;
  const int64_t least_ns = std::max(kLeastNs, search.OfStep(5));
  const auto stalls = std::ranges::stable_partition(
      hits, [=](const Hit& hit) { return hit.example.excess_ns < least_ns; });
  std::set<size_t> columns;
  for (const Hit& hit : stalls) columns.insert(hit.example.slow.column);
  if (columns.empty() || !IsRare(columns.size(), search.schedule.grid().columns())) return;
  AddSuspect(search, stalls, /*is_sought=*/true);
  hits.erase(stalls.begin(), stalls.end());
}

}  // namespace

void FindPassingFaults(Search& search) {
  std::deque<PeerWork> groups;
  std::vector<Hit> hits;
  bool is_uneven = false;
  for (const Peers& rows : search.groups) {
    is_uneven |= FindHits(
        search, groups.emplace_back(search.schedule, search.work, rows, PeerWork::Part::kOwn),
        hits);
  }
  if (search.milestones.info.snapshot) TakeSoughtStalls(search, hits);
  if (hits.empty()) return;
  // Hits of very different sizes have different causes: a stall, say, among pauses or noise.
  const int64_t typical_ns = TypicalSize(hits);
  const auto end_of = [&hits](int64_t least_ns) {
    return std::ranges::partition_point(
        hits, [=](const Hit& hit) { return hit.example.excess_ns >= least_ns; });
  };
  auto large = end_of(typical_ns / 3);
  if (is_uneven) {
    int64_t noise_ns = 0;
    for (const PeerWork& peers : groups) noise_ns = std::max(noise_ns, peers.noise_ns());
    large = end_of(10 * noise_ns);
  }
  if (large != hits.begin()) AddSuspects(search, {hits.begin(), large});
  if (large != hits.end()) AddSuspect(search, {large, hits.end()});
}

}  // namespace profctl::analysis
