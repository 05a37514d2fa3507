#include "analysis/findings/peer_work.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

// Takes `ns` from the longest pieces, down to one level, since a fault is mostly one long piece.
void CutLongest(std::vector<Suspect::Cut> pieces, int64_t ns, Suspect& suspect) {
  std::ranges::sort(pieces, std::greater(), &Suspect::Cut::ns);
  int64_t sum_ns = 0;
  int64_t level_ns = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    sum_ns += pieces[i].ns;
    level_ns = std::max<int64_t>((sum_ns - ns) / static_cast<int64_t>(i + 1), 0);
    if (i + 1 < pieces.size() && pieces[i + 1].ns <= level_ns) break;
  }
  for (const auto& [node, left_ns] : pieces) {
    if (left_ns > level_ns) suspect.cuts.push_back({node, left_ns - level_ns});
  }
}

}  // namespace

size_t CountQuickMinority(std::span<const int64_t> levels_ns, int64_t gap_ns) {
  for (size_t count = 1; count <= (levels_ns.size() - 1) / 2; ++count) {
    if (levels_ns[count] - levels_ns[count - 1] >= gap_ns) return count;
  }
  return 0;
}

PeerWork::PeerWork(const Search& search, std::span<const size_t> rows, Side side, Totals totals)
    : search_(search),
      rows_(rows.begin(), rows.end()),
      side_(side),
      is_levelled_(totals == Totals::kLevelled),
      has_estimates_(
          !search.trusts_estimates && side != Side::kTransfer &&
          std::ranges::any_of(
              rows, [&search](size_t row) { return search.model.rows[row].has_estimates(); })),
      totals_(rows.size()) {
  std::vector<int64_t> ordinary_ns;
  for (size_t peer = 0; peer < size(); ++peer) {
    std::vector<int64_t>& by_step = totals_[peer];
    by_step.resize(search.columns());
    for (const Piece& piece : search.model.rows[rows[peer]].of(side)) {
      by_step[piece.column] += search.Left(piece);
    }
    ordinary_ns.push_back(Quantile(by_step, kOrdinaryQuantile));
    ordinary_columns_.push_back(std::ranges::find(by_step, ordinary_ns.back()) - by_step.begin());
  }
  const int64_t level_ns = std::ranges::max(ordinary_ns);
  for (size_t peer = 0; is_levelled_ && peer < size(); ++peer) {
    for (int64_t& ns : totals_[peer]) ns += level_ns - ordinary_ns[peer];
  }
  MeasureNoise();
  std::vector<size_t> all(size());
  std::iota(all.begin(), all.end(), 0);
  ChooseUsualPeers(all);
  const std::vector<size_t> quick = FindQuickPeers();
  if (!quick.empty()) ChooseUsualPeers(quick);
  MeasureStretches(quick.empty() ? all : quick);
}

std::vector<int64_t> PeerWork::Column(size_t column) const {
  std::vector<int64_t> totals;
  totals.reserve(size());
  for (const std::vector<int64_t>& each : totals_) totals.push_back(each[column]);
  return totals;
}

Cell PeerWork::NormFor(size_t peer, size_t column, int64_t norm_ns) const {
  if (is_levelled_) return {row(peer), OrdinaryColumn(peer)};
  const auto closest = std::ranges::min_element(totals_, {}, [&](const std::vector<int64_t>& each) {
    return std::abs(each[column] - norm_ns);
  });
  return {row(closest - totals_.begin()), column};
}

ByStretch PeerWork::Stretches(Cell cell) const {
  const std::span<const Piece> pieces = search_.model.Pieces(side_, cell);
  // The host has a piece in every step's last stretch.
  const std::span<const Piece> last =
      side_ == Side::kTransfer ? pieces : search_.model.Pieces(Side::kHost, cell);
  ByStretch stretches(last.empty() ? 0 : last.back().stretch + 1);
  for (const Piece& piece : pieces) stretches[piece.stretch] += search_.Left(piece);
  return stretches;
}

// From the smaller differences between neighbours, so that it holds where half of them have a
// fault. They are neighbours in the order of their work, which is the same however ranks are
// numbered.
void PeerWork::MeasureNoise() {
  std::vector<std::pair<int64_t, size_t>> order;
  order.reserve(size());
  for (size_t peer = 0; peer < size(); ++peer) order.emplace_back(Median(totals_[peer]), peer);
  std::ranges::sort(order);
  std::vector<int64_t> distances;
  for (size_t i = 0; i + 1 < size(); ++i) {
    std::vector<int64_t> differences = totals_[order[i].second];
    for (size_t column = 0; column < differences.size(); ++column) {
      differences[column] -= Total(order[i + 1].second, column);
    }
    const int64_t lasting_ns = Median(differences);
    for (const int64_t ns : differences) distances.push_back(std::abs(ns - lasting_ns));
  }
  // Of the differences between two normal values, this share is within so many deviations.
  constexpr double kShare = 0.35;
  constexpr double kDeviations = 0.642;
  if (distances.empty()) return;
  noise_ns_ = Scale(Quantile(std::move(distances), kShare), 1 / kDeviations);
}

int64_t PeerWork::ChanceNs() const {
  return Scale(noise_ns_, kChanceDeviations / std::sqrt(static_cast<double>(search_.columns())));
}

void PeerWork::ChooseUsualPeers(std::vector<size_t> among) {
  std::vector<int64_t> totals;
  usual_peers_.clear();
  for (size_t column = 0; column < search_.columns(); ++column) {
    const auto middle = among.begin() + ((std::ssize(among) - 1) / 2);
    std::ranges::nth_element(among, middle, {}, [&](size_t peer) { return Total(peer, column); });
    usual_peers_.push_back(*middle);
    totals.push_back(Total(*middle, column));
  }
  usual_ns_ = LowerMedian(std::move(totals));
}

std::vector<size_t> PeerWork::FindQuickPeers() const {
  std::vector<int64_t> levels_ns;
  levels_ns.reserve(size());
  for (size_t peer = 0; peer < size(); ++peer) levels_ns.push_back(LowerMedian(Above(peer)));
  std::vector<size_t> quick(size());
  std::iota(quick.begin(), quick.end(), 0);
  std::ranges::stable_sort(quick, {}, [&](size_t peer) { return levels_ns[peer]; });
  std::ranges::sort(levels_ns);
  quick.resize(CountQuickMinority(levels_ns, std::max(search_.OfStep(kMajorityGap), ChanceNs())));
  std::erase_if(quick, [this](size_t peer) { return !search_.CanBlame(row(peer), side_); });
  return quick;
}

void PeerWork::MeasureStretches(std::span<const size_t> quick) {
  std::vector<int64_t> counts;
  counts.reserve(search_.columns());
  for (size_t column = 0; column < search_.columns(); ++column) {
    counts.push_back(std::ssize(Stretches({row(UsualPeer(column)), column})));
  }
  const auto count = static_cast<size_t>(LowerMedian(std::move(counts)));
  typical_.resize(size());
  for (size_t peer = 0; peer < size(); ++peer) {
    std::vector<std::vector<int64_t>> by_step(count);
    for (size_t column = 0; column < search_.columns(); ++column) {
      const ByStretch stretches = Stretches({row(peer), column});
      for (size_t i = 0; stretches.size() == count && i < count; ++i) {
        by_step[i].push_back(stretches[i]);
      }
    }
    for (size_t i = 0; i < count && !by_step[i].empty(); ++i) {
      typical_[peer].push_back(LowerMedian(std::move(by_step[i])));
    }
  }
  for (size_t i = 0; i < count; ++i) {
    std::vector<int64_t> values;
    for (const size_t peer : quick) {
      if (!typical_[peer].empty()) values.push_back(typical_[peer][i]);
    }
    usual_.push_back(LowerMedian(std::move(values)));
  }
}

std::vector<int64_t> PeerWork::Above(size_t peer) const {
  std::vector<int64_t> above = totals_[peer];
  for (size_t column = 0; column < above.size(); ++column) {
    const size_t usual = UsualPeer(column);
    above[column] = SureExcessNs({row(peer), column}, {row(usual), column},
                                 above[column] - Total(usual, column));
  }
  return above;
}

ByStretch PeerWork::LastingExcess(size_t peer) const {
  ByStretch excess = typical_[peer];
  for (size_t i = 0; i < excess.size(); ++i) excess[i] -= usual_[i];
  return excess;
}

std::pair<ByStretch, ByStretch> PeerWork::Bounds(Cell cell) const {
  ByStretch least = Stretches(cell);
  ByStretch most = least;
  if (!has_estimates_) return {least, most};
  for (const Piece& piece : search_.model.Pieces(side_, cell)) {
    least[piece.stretch] -= piece.may_be_wait ? search_.Left(piece) : 0;
    most[piece.stretch] += piece.unseen_ns;
  }
  return {least, most};
}

ByStretch PeerWork::Excess(Cell slow, Cell usual) const {
  const auto [least, most] = Bounds(slow);
  const auto [usual_least, usual_most] = Bounds(usual);
  ByStretch excess(least.size() == usual_least.size() ? least.size() : 0);
  for (size_t i = 0; i < excess.size(); ++i) {
    excess[i] = std::clamp<int64_t>(0, least[i] - usual_most[i], most[i] - usual_least[i]);
  }
  return excess;
}

int64_t PeerWork::SureExcessNs(Cell slow, Cell usual, int64_t estimate_ns) const {
  if (!has_estimates_) return estimate_ns;
  const ByStretch excess = Excess(slow, usual);
  if (excess.empty())
    return std::min(estimate_ns, std::max<int64_t>(estimate_ns - UnseenNs(usual), 0));
  return std::accumulate(excess.begin(), excess.end(), int64_t{0});
}

int64_t PeerWork::UnseenNs(Cell cell) const {
  int64_t ns = 0;
  for (const Piece& piece : search_.model.Pieces(side_, cell)) ns += piece.unseen_ns;
  return has_estimates_ ? ns : 0;
}

void PeerWork::AddCuts(size_t peer, size_t column, int64_t ns, ByStretch weights,
                       Suspect& suspect) const {
  ByStretch stretches = Stretches({row(peer), column});
  if (weights.size() != stretches.size() ||
      std::ranges::none_of(weights, [](int64_t each) { return each > 0; })) {
    weights = std::move(stretches);
  }
  int64_t sum_ns = 0;
  for (int64_t& each : weights) sum_ns += each = std::max<int64_t>(each, 0);
  std::span<const Piece> pieces = search_.model.Pieces(side_, {rows_[peer], column});
  while (!pieces.empty() && ns > 0) {
    const uint32_t stretch = pieces.front().stretch;
    std::vector<Suspect::Cut> left;
    for (; !pieces.empty() && pieces.front().stretch == stretch; pieces = pieces.subspan(1)) {
      if (weights[stretch] > 0) left.push_back({pieces.front().node, search_.Left(pieces.front())});
    }
    CutLongest(std::move(left), Scale(ns, Ratio(weights[stretch], sum_ns)), suspect);
  }
}

}  // namespace profctl::analysis
