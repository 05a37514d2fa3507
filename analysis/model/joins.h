// The edges between workers: each member's end of a collective depends on the members' starts.

#ifndef PROFCTL_ANALYSIS_MODEL_JOINS_H_
#define PROFCTL_ANALYSIS_MODEL_JOINS_H_

#include <cstdint>
#include <vector>

#include "analysis/model/graph.h"
#include "analysis/model/records.h"

namespace profctl::analysis {

class Joins {
 public:
  void AddStart(const Collective& collective, NodeId node) {
    starts_.push_back({collective.match, node});
  }
  // `node` comes once the collective is complete.
  void AddEnd(const Collective& collective, NodeId node) {
    ends_.push_back({collective.match, node, collective.type.needs_every_member()});
  }

  // Adds the edges. Where the operation does not need every member, as for the root of a broadcast
  // or a buffered send, an end depends on the starts before it, give or take `clock_error_ns`.
  void Connect(int64_t clock_error_ns, Graph& graph);

 private:
  struct Member {
    uint32_t match;
    NodeId node;
    bool needs_every_member = false;
  };

  std::vector<Member> starts_;
  std::vector<Member> ends_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_JOINS_H_
