#include "analysis/model/graph.h"

#include <algorithm>
#include <numeric>

#include "trace/stats/durations.h"

namespace profctl::analysis {

void Graph::Seal(int64_t slack_ns) {
  begins_.assign(times_ns_.size() + 1, 0);
  for (const auto& [node, on] : edges_) ++begins_[node];
  std::partial_sum(begins_.begin(), begins_.end(), begins_.begin());
  depends_on_.resize(edges_.size());
  for (const auto& [node, on] : std::exchange(edges_, {})) depends_on_[--begins_[node]] = on;
  Order();
  work_.resize(times_ns_.size());
  for (NodeId node = 0; node < work_.size(); ++node) {
    work_[node] = std::max(times_ns_[node] - ReadyNs(node, times_ns_), -slack_ns);
  }
  for (const auto& [node, ns] : std::exchange(limits_, {})) work_[node] = std::min(work_[node], ns);
}

// A depth-first search. An edge that it leaves out then points at its own node.
void Graph::Order() {
  enum State : uint8_t { kNew, kOnPath, kDone };
  std::vector<State> states(times_ns_.size(), kNew);
  std::vector<std::pair<NodeId, uint32_t>> path;  // A node, and its next edge.
  order_.reserve(states.size());
  const auto enter = [&](NodeId node) {
    states[node] = kOnPath;
    path.emplace_back(node, begins_[node]);
  };
  for (NodeId root = 0; root < states.size(); ++root) {
    if (states[root] == kNew) enter(root);
    while (!path.empty()) {
      auto& [node, edge] = path.back();
      if (edge == begins_[node + 1]) {
        states[node] = kDone;
        order_.push_back(node);
        path.pop_back();
      } else if (NodeId& on = depends_on_[edge++]; states[on] == kOnPath) {
        on = node;
      } else if (states[on] == kNew) {
        enter(on);
      }
    }
  }
}

int64_t Graph::ReadyNs(NodeId node, const std::vector<int64_t>& times_ns) const {
  int64_t ready_ns = 0;
  for (uint32_t edge = begins_[node]; edge < begins_[node + 1]; ++edge) {
    if (depends_on_[edge] != node) ready_ns = std::max(ready_ns, times_ns[depends_on_[edge]]);
  }
  return ready_ns;
}

std::vector<int64_t> Graph::Replay(const Work& work, const std::vector<bool>& released) const {
  std::vector<int64_t> times_ns(times_ns_.size());
  for (const NodeId node : order_) {
    // Seal stores a node's edges from the last to the first.
    const bool is_released = node < released.size() && released[node];
    const int64_t ready_ns =
        is_released ? times_ns[depends_on_[begins_[node + 1] - 1]] : ReadyNs(node, times_ns);
    times_ns[node] = trace::SaturatingAdd(ready_ns, work[node]);
  }
  return times_ns;
}

std::vector<NodeId> Graph::CriticalPath(NodeId last) const {
  const std::vector<int64_t> times_ns = Replay(work_);
  std::vector<NodeId> path;
  for (NodeId node = last;;) {
    NodeId latest = node;
    for (uint32_t edge = begins_[node]; edge < begins_[node + 1]; ++edge) {
      const NodeId on = depends_on_[edge];
      if (on != node && (latest == node || times_ns[on] >= times_ns[latest])) latest = on;
    }
    if (latest == node) return path;
    path.push_back(std::exchange(node, latest));
  }
}

}  // namespace profctl::analysis
