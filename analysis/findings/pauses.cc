// Faults that strike single steps, once the lasting ones are fixed: stalls, and stragglers that
// come and go. The edit makes each such step an ordinary one.

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "analysis/findings/peer_work.h"
#include "analysis/findings/search.h"
#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

// One step of one rank that took too long.
struct Pause {
  const PeerWork* peers;
  size_t peer;
  Suspect::Example example;
};

bool IsRare(size_t steps, size_t of) {
  return steps <= 1 || static_cast<double>(steps) <= kRareShare * static_cast<double>(of);
}

bool IsUneven(const PeerWork& peers) {
  return Ratio(peers.noise_ns(), peers.usual_ns()) >= kUnevenWork &&
         kPauseDeviations * peers.noise_ns() >= kLeastPauseNs;
}

// What a peer's work should be in each step. That is the median peer's, unless most peers are slow
// in the step and one shows that they need not be.
std::vector<int64_t> FindNorms(const Search& search, const PeerWork& peers, int64_t least_ns) {
  std::vector<int64_t> norms_ns;
  norms_ns.reserve(search.columns());
  for (size_t column = 0; column < search.columns(); ++column) {
    const std::vector<int64_t> totals = peers.Column(column);
    const int64_t median_ns =
        IsUneven(peers) && peers.size() > 2 ? Median(totals) : LowerMedian(totals);
    const int64_t quick_ns = std::max(std::ranges::min(totals), peers.usual_ns());
    const bool most_are_slow = (median_ns - quick_ns) / 2 >= least_ns &&
                               median_ns - quick_ns >= search.OfStep(kMajorityGap);
    norms_ns.push_back(most_are_slow ? quick_ns : median_ns);
  }
  return norms_ns;
}

// The share of a step that pauses must cost, if the longest of them is `ns`.
double LeastCostOfPause(const Search& search, int64_t ns) {
  if (ns / kLongStallSteps < search.model.mean_step_ns) return kLeastCost;
  return search.model.info().snapshot && ns >= kSnapshotStallNs ? 0 : kLeastLongStallCost;
}

int64_t LeastPauseNs(const Search& search, const PeerWork& peers) {
  return std::max({kPauseDeviations * peers.noise_ns(), search.OfStep(kLeastCost), kLeastPauseNs});
}

// Steps in which some peers take longer than the others.
void FindOwnPauses(const Search& search, const PeerWork& peers, std::vector<Pause>& pauses) {
  const std::vector<int64_t> norms_ns = FindNorms(search, peers, LeastPauseNs(search, peers));
  const int64_t least_ns = IsUneven(peers) ? 1 : LeastPauseNs(search, peers);
  for (size_t column = 0; column < search.columns(); ++column) {
    std::optional<Cell> norm;  // Finding it takes a pass over the peers.
    for (size_t peer = 0; peer < peers.size(); ++peer) {
      const Cell slow{peers.row(peer), column};
      const int64_t estimate_ns = peers.Total(peer, column) - norms_ns[column];
      if (estimate_ns < least_ns || !search.CanBlame(slow.row, peers.side())) continue;
      if (!norm || peers.is_levelled()) norm = peers.NormFor(peer, column, norms_ns[column]);
      const Cell usual = *norm;
      const int64_t ns = std::min(estimate_ns, peers.SureExcessNs(slow, usual, estimate_ns));
      if (ns >= least_ns) pauses.push_back({&peers, peer, {slow, usual, ns}});
    }
  }
}

// The size of the pause that the middle of the lost time falls in. Only each step's longest holds
// the job up. `pauses` are sorted by size.
int64_t TypicalSize(std::span<const Pause> pauses) {
  std::set<size_t> columns;
  std::vector<int64_t> longest_ns;
  double left_ns = 0;
  for (const Pause& pause : pauses) {
    if (!columns.insert(pause.example.slow.column).second) continue;
    left_ns += static_cast<double>(longest_ns.emplace_back(pause.example.excess_ns)) / 2;
  }
  for (const int64_t ns : longest_ns) {
    left_ns -= static_cast<double>(ns);
    if (left_ns <= 0) return ns;
  }
  return 0;
}

size_t CountSteps(std::span<const Pause> pauses) {
  std::set<size_t> columns;
  for (const Pause& pause : pauses) columns.insert(pause.example.slow.column);
  return columns.size();
}

// `pauses` are sorted by size.
Suspect ToSuspect(const Search& search, std::span<const Pause> pauses, FindingKind kind) {
  Suspect suspect{.finding = {.kind = kind},
                  .side = pauses[0].peers->side(),
                  .least_cost = LeastCostOfPause(search, pauses[0].example.excess_ns),
                  .is_lasting = false};
  std::set<size_t> workers;
  for (const auto& [peers, peer, example] : pauses) {
    workers.insert(peers->worker(peer));
    peers->AddCuts(peer, example.slow.column, example.excess_ns,
                   peers->Excess(example.slow, example.usual), suspect);
    suspect.examples.push_back(example);
  }
  suspect.finding.workers.assign(workers.begin(), workers.end());
  return suspect;
}

// Where few ranks pause, each is explained by itself. Pricing joins those with the same
// explanation, so a rank that only suffers noise is not named with the culprits.
void AddSuspects(Search& search, std::span<const Pause> pauses) {
  constexpr size_t kMaxApart = 8;
  std::map<size_t, std::vector<Pause>> by_row;
  for (const Pause& pause : pauses) by_row[pause.example.slow.row].push_back(pause);
  const size_t steps = CountSteps(pauses);
  const FindingKind kind = IsRare(steps, search.columns()) || steps <= kFewestSteps
                               ? FindingKind::kStall
                               : FindingKind::kStraggler;
  if (by_row.size() > kMaxApart) return search.Add(ToSuspect(search, pauses, kind));
  for (const auto& [row, own] : by_row) search.Add(ToSuspect(search, own, kind));
}

// Pauses of very different sizes have different causes: a stall, say, among noise.
void AddBySize(Search& search, const std::deque<PeerWork>& groups, std::vector<Pause> all) {
  std::ranges::stable_sort(all, std::greater(),
                           [](const Pause& pause) { return pause.example.excess_ns; });
  std::span<const Pause> pauses = all;
  const auto from = [&pauses](int64_t least_ns) {
    return pauses.first(std::ranges::count_if(
        pauses, [=](const Pause& pause) { return pause.example.excess_ns >= least_ns; }));
  };
  // In a long run of short steps, noise adds up to more than the stall that a snapshot is for.
  if (const auto stalls = from(std::max(kSnapshotStallNs, search.OfStep(kLongStallSteps)));
      search.model.info().snapshot && IsRare(CountSteps(stalls), search.columns())) {
    AddSuspects(search, stalls);
    pauses = pauses.subspan(stalls.size());
  }
  int64_t least_ns = Scale(TypicalSize(pauses), kSmallerPause);
  if (std::ranges::any_of(groups, IsUneven)) {
    least_ns = kUnevenPauseDeviations *
               std::ranges::max_element(groups, {}, &PeerWork::noise_ns)->noise_ns();
  }
  const std::span<const Pause> large = from(least_ns);
  AddSuspects(search, large);
  AddSuspects(search, pauses.subspan(large.size()));
}

// The row that was least slow in a step before any edit. It shows best what all have in common.
size_t QuickestRow(const Search& search, const PeerWork& peers, size_t column) {
  std::pair<int64_t, size_t> quickest(trace::kMaxTimeNs, 0);
  for (size_t peer = 0; peer < peers.size(); ++peer) {
    int64_t ns = 0;
    for (const Piece& piece : search.model.Pieces(peers.side(), {peers.row(peer), column})) {
      ns += piece.ns;
    }
    quickest = std::min(quickest, {ns, peers.row(peer)});
  }
  return quickest.second;
}

void FindCommonStall(Search& search, const PeerWork& peers) {
  const std::vector<int64_t> norms_ns = FindNorms(search, peers, LeastPauseNs(search, peers));
  const int64_t ordinary_ns = LowerMedian(norms_ns);
  const size_t ordinary = std::ranges::find(norms_ns, ordinary_ns) - norms_ns.begin();
  const auto all_stall = [&](int64_t ns) {
    return ns - ordinary_ns >= std::max({search.OfStep(kCommonStall), ordinary_ns, kLeastPauseNs});
  };
  if (!IsRare(std::ranges::count_if(norms_ns, all_stall), search.columns())) return;
  Suspect suspect{.finding = {.kind = FindingKind::kStall},
                  .side = peers.side(),
                  .least_cost = LeastCostOfPause(search, std::ranges::max(norms_ns) - ordinary_ns),
                  .is_common = true,
                  .is_lasting = false};
  for (size_t peer = 0; peer < peers.size(); ++peer) {
    if (!search.CanBlame(peers.row(peer), peers.side())) return;
    suspect.finding.workers.push_back(peers.worker(peer));
  }
  for (size_t column = 0; column < search.columns(); ++column) {
    if (!all_stall(norms_ns[column])) continue;
    for (size_t peer = 0; peer < peers.size(); ++peer) {
      const size_t row = peers.row(peer);
      peers.AddCuts(peer, column, peers.Total(peer, column) - ordinary_ns,
                    peers.Excess({row, column}, {row, ordinary}), suspect);
    }
    const size_t row = QuickestRow(search, peers, column);
    suspect.examples.push_back({{row, column}, {row, ordinary}, norms_ns[column] - ordinary_ns});
  }
  search.Add(std::move(suspect));
}

}  // namespace

void FindPauses(Search& search) {
  for (const Side side : {Side::kDevice, Side::kHost}) {
    std::deque<PeerWork> groups;
    std::vector<Pause> pauses;
    const auto compare = [&](std::span<const size_t> rows, PeerWork::Totals totals) {
      if (rows.size() < 2 || std::ranges::count(search.OwnSides(rows), side) == 0) return;
      FindOwnPauses(search, groups.emplace_back(search, rows, side, totals), pauses);
    };
    for (const Peers& group : search.groups) compare(group.rows, PeerWork::Totals::kAsMeasured);
    // A stage with no replica has only the other stages to be compared with.
    for (const Pipeline& pipeline : FindPipelines(search.model, search.groups)) {
      std::vector<size_t> rows;
      for (const Peers* stage : pipeline) {
        if (stage->rows.size() == 1) rows.push_back(stage->rows[0]);
      }
      compare(rows, PeerWork::Totals::kLevelled);
    }
    AddBySize(search, groups, std::move(pauses));
  }
}

void FindCommonStalls(Search& search) {
  for (const Peers& group : search.groups) {
    for (const Side side : search.OwnSides(group.rows)) {
      // A step without a collective shows nothing of its GPU, whose work then seems to be
      // another's.
      if (side == Side::kDevice && search.model.rows[group.rows[0]].has_estimates()) continue;
      FindCommonStall(search, PeerWork(search, group.rows, side));
    }
  }
}

}  // namespace profctl::analysis
