#include "analysis/verdict/peer_work.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "analysis/verdict/quantiles.h"

namespace profctl::analysis {

PeerWork::PeerWork(const Schedule& schedule, const Schedule::Work& work,
                   std::span<const size_t> rows, Part part)
    : schedule_(schedule), work_(work), rows_(rows), part_(part), totals_(rows.size()) {
  std::vector<int64_t> usual_totals;
  std::vector<size_t> peers(size());
  for (size_t column = 0; column < schedule.grid().columns(); ++column) {
    for (size_t peer = 0; peer < size(); ++peer) {
      int64_t& total_ns = totals_[peer].emplace_back();
      for (const size_t node : Nodes(peer, column)) total_ns += work[node];
    }
    std::iota(peers.begin(), peers.end(), 0);
    const auto middle = peers.begin() + ((std::ssize(peers) - 1) / 2);
    std::ranges::nth_element(peers, middle, {}, [&](size_t peer) { return Total(peer, column); });
    usual_peers_.push_back(*middle);
    usual_totals.push_back(Total(*middle, column));
  }
  usual_ns_ = LowerMedian(std::move(usual_totals));
  MeasureNoise();
  MeasureNodes();
}

std::vector<size_t> PeerWork::Nodes(size_t peer, size_t column) const {
  std::vector<size_t> found;
  const Cell cell{rows_[peer], column};
  for (size_t index = schedule_.Begin(cell); index < schedule_.End(cell); ++index) {
    const Schedule::Node& node = schedule_.nodes()[index];
    if (part_ == Part::kOwn ? node.is_own() : node.is_comparable) found.push_back(index);
  }
  return found;
}

std::vector<int64_t> PeerWork::Column(size_t column) const {
  std::vector<int64_t> totals;
  totals.reserve(size());
  for (const std::vector<int64_t>& each : totals_) totals.push_back(each[column]);
  return totals;
}

// From the smaller differences between neighbours, so that it holds where half of them have a
// fault.
void PeerWork::MeasureNoise() {
  std::vector<int64_t> distances;
  for (size_t peer = 0; peer + 1 < size(); ++peer) {
    std::vector<int64_t> differences = totals_[peer];
    for (size_t column = 0; column < differences.size(); ++column) {
      differences[column] -= Total(peer + 1, column);
    }
    const int64_t lasting_ns = Median(differences);
    for (const int64_t ns : differences) distances.push_back(std::abs(ns - lasting_ns));
  }
  // Of the difference between two normal values, this many deviations hold 35%.
  constexpr double kDeviations = 0.642;
  if (!distances.empty()) noise_ns_ = Scale(Quantile(std::move(distances), 0.35), 1 / kDeviations);
}

void PeerWork::MeasureNodes() {
  const size_t columns = usual_peers_.size();
  std::vector<int64_t> counts;
  counts.reserve(columns);
  for (size_t column = 0; column < columns; ++column) {
    counts.push_back(std::ssize(Nodes(UsualPeer(column), column)));
  }
  const auto count = static_cast<size_t>(LowerMedian(std::move(counts)));
  std::vector<std::vector<int64_t>> by_peer(count);
  typical_.resize(size());
  for (size_t peer = 0; peer < size(); ++peer) {
    std::vector<std::vector<int64_t>> by_step(count);
    for (size_t column = 0; column < columns; ++column) {
      const std::vector<size_t> nodes = Nodes(peer, column);
      for (size_t i = 0; nodes.size() == count && i < count; ++i) {
        by_step[i].push_back(work_[nodes[i]]);
      }
    }
    for (size_t i = 0; i < count && !by_step[i].empty(); ++i) {
      by_peer[i].push_back(typical_[peer].emplace_back(LowerMedian(std::move(by_step[i]))));
    }
  }
  for (std::vector<int64_t>& values : by_peer) usual_.push_back(LowerMedian(std::move(values)));
}

std::vector<int64_t> PeerWork::LastingExcess(size_t peer) const {
  std::vector<int64_t> excess = typical_[peer];
  for (size_t i = 0; i < excess.size(); ++i) excess[i] -= usual_[i];
  return excess;
}

std::vector<int64_t> PeerWork::Excess(size_t peer, size_t column) const {
  const std::vector<size_t> nodes = Nodes(peer, column);
  std::vector<int64_t> excess;
  for (size_t i = 0; nodes.size() == usual_.size() && i < nodes.size(); ++i) {
    excess.push_back(work_[nodes[i]] - usual_[i]);
  }
  return excess;
}

void PeerWork::AddCuts(size_t peer, size_t column, int64_t ns, std::vector<int64_t> excess,
                       Suspect& suspect) const {
  const std::vector<size_t> nodes = Nodes(peer, column);
  if (excess.size() != nodes.size() ||
      std::ranges::none_of(excess, [](int64_t each) { return each > 0; })) {
    excess.clear();
    for (const size_t node : nodes) excess.push_back(work_[node]);
  }
  int64_t sum_ns = 0;
  for (int64_t& each : excess) sum_ns += each = std::max<int64_t>(each, 0);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const int64_t cut_ns = std::min(Scale(ns, Ratio(excess[i], sum_ns)), work_[nodes[i]]);
    if (cut_ns > 0) suspect.cuts.push_back({nodes[i], cut_ns});
  }
}

}  // namespace profctl::analysis
