// Sampled stacks as one tree, with the CPU time of two sides in each node: the suspects and their
// peers. Without lasting suspects, every worker is on the first side. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_REPORT_STACK_TREE_H_
#define PROFCTL_ANALYSIS_REPORT_STACK_TREE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/report/shown_workers.h"
#include "analysis/summary/summary.h"
#include "base/json_writer.h"
#include "trace/model/event.h"

namespace profctl::analysis::report {

class StackTree {
 public:
  StackTree(const Summary& summary, const ShownWorkers& shown);

  // Returns the workers whose samples count.
  std::vector<size_t> Workers() const;

  void Add(const trace::EventBatch& batch);

  // The heaviest nodes, parents first, each with the mean time of a worker on each side.
  void Write(JsonWriter& json) const;

 private:
  struct Node {
    size_t parent = 0;
    std::string name;
    std::array<int64_t, 2> ns = {};
    std::map<std::string, size_t, std::less<>> children;
  };

  void AddStack(std::string_view stack, size_t side, int64_t ns);
  int64_t MeanNs(size_t node, size_t side) const;

  std::vector<std::optional<size_t>> sides_;  // By worker.
  std::array<int64_t, 2> sizes_ = {};
  std::vector<Node> nodes_;  // The root is first.
  // Each side has its own count, so that neither can crowd the other out.
  std::array<size_t, 2> nodes_added_ = {};
  bool overflowed_ = false;
};

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_STACK_TREE_H_
