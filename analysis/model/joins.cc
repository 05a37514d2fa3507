#include "analysis/model/joins.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace profctl::analysis {

void Joins::Connect(int64_t clock_error_ns, Graph& graph) {
  const auto place = [&graph](const Member& start) {
    return std::pair(start.match, graph.time_ns(start.node));
  };
  std::ranges::sort(starts_, {}, place);
  // Each start becomes a node for it and all before it, so that an end needs only one edge.
  for (size_t i = 1; i < starts_.size(); ++i) {
    if (starts_[i].match != starts_[i - 1].match) continue;
    const NodeId both = graph.Add(graph.time_ns(starts_[i].node));
    graph.Depend(both, starts_[i - 1].node);
    graph.Depend(both, std::exchange(starts_[i].node, both));
  }
  for (const Member& end : ends_) {
    const int64_t until_ns =
        end.needs_every_member ? trace::kMaxTimeNs : graph.time_ns(end.node) + clock_error_ns;
    const auto after = std::ranges::upper_bound(starts_, std::pair(end.match, until_ns), {}, place);
    if (after != starts_.begin() && std::prev(after)->match == end.match) {
      graph.Depend(end.node, std::prev(after)->node);
    }
  }
}

}  // namespace profctl::analysis
