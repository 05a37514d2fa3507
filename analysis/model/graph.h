// A graph of what waited for what, which can be replayed with some of its work changed.
//
// A node is a moment. It comes `work` after the latest of the nodes that it depends on, or after
// time 0 if it depends on none. So waiting is never work, and a delay is charged where it began.
//
//   const NodeId call = graph.Add(10), end = graph.Add(25);
//   graph.Depend(end, call);
//   graph.Seal(0);            // graph.work()[end] is 15.
//   graph.Replay(edited_work);

#ifndef PROFCTL_ANALYSIS_MODEL_GRAPH_H_
#define PROFCTL_ANALYSIS_MODEL_GRAPH_H_

#include <cstdint>
#include <utility>
#include <vector>

namespace profctl::analysis {

using NodeId = uint32_t;

class Graph {
 public:
  // Nanoseconds, for each node.
  using Work = std::vector<int64_t>;

  NodeId Add(int64_t time_ns) {
    times_ns_.push_back(time_ns);
    return times_ns_.size() - 1;
  }
  void Depend(NodeId node, NodeId on) { edges_.emplace_back(node, on); }
  // Says that only this much before the node is work, and that the rest follows from the timing of
  // the other nodes. The replay shows whether that is true.
  void LimitWork(NodeId node, int64_t ns) { limits_.emplace_back(node, ns); }

  // Measures each node's work, after which no node or edge may be added. A node may come up to
  // `slack_ns` before one that it depends on, because clocks differ. If it comes earlier still, the
  // replay runs late. An edge that would close a cycle is left out.
  void Seal(int64_t slack_ns);

  int64_t time_ns(NodeId node) const { return times_ns_[node]; }
  const Work& work() const { return work_; }

  // When each node would come. One that is `released` follows only the first node that it was said
  // to depend on, which for a wait is the moment before it on its own lane.
  std::vector<int64_t> Replay(const Work& work, const std::vector<bool>& released = {}) const;

  // The nodes whose work adds up to the time of `last` in a replay with no edit, from the last
  // back. The first of all, which depends on none, is left out.
  std::vector<NodeId> CriticalPath(NodeId last) const;

 private:
  void Order();
  int64_t ReadyNs(NodeId node, const std::vector<int64_t>& times_ns) const;

  std::vector<int64_t> times_ns_;
  std::vector<std::pair<NodeId, NodeId>> edges_;
  std::vector<std::pair<NodeId, int64_t>> limits_;
  // A node depends on those from its begin up to the next node's.
  std::vector<uint32_t> begins_;
  std::vector<NodeId> depends_on_;
  std::vector<NodeId> order_;  // Each node after those that it depends on.
  Work work_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_GRAPH_H_
