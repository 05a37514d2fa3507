// Checks the correlation ids of GPU work against the calls that launched graphs, so that work with
// a wrong id is linked to no call rather than to the wrong one. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_GRAPH_LAUNCHES_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_GRAPH_LAUNCHES_H_

#include <cstdint>
#include <deque>

#include "agent/sources/cupti/record.h"
#include "base/hash_table.h"

namespace profctl::agent::cupti {

class GraphLaunches {
 public:
  void Add(const Record& call);

  // A graph's work must have the id of just one launch, which began before it. Other work must have
  // the id of none.
  bool Agree(const Record& work) const;

 private:
  struct Launch {
    int64_t start_ns;
    int64_t end_ns;
    bool is_repeated = false;
  };

  HashMap<uint32_t, Launch> launches_;  // By correlation id.
  std::deque<uint32_t> order_;
};

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_GRAPH_LAUNCHES_H_
