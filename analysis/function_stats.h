// Counts samples by function, over all workers. Memory grows with the number of functions and of
// the spans that they ran in. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_FUNCTION_STATS_H_
#define PROFCTL_ANALYSIS_FUNCTION_STATS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/event.h"

namespace profctl::analysis {

struct FunctionRow {
  std::string name;
  uint64_t self_samples = 0;   // It was the innermost.
  uint64_t total_samples = 0;  // It was on the stack, once or more.
  // The innermost span that most of its total fell in, and how many did. Absent where more fell
  // outside every span.
  std::optional<std::string> span;
  uint64_t span_samples = 0;
};

class FunctionStats {
 public:
  void Add(const trace::EventBatch& batch);

  // By self samples and then by total, the largest first.
  std::vector<FunctionRow> Rows() const;

 private:
  struct Function {
    uint64_t self_samples = 0;
    uint64_t total_samples = 0;
    absl::flat_hash_map<std::string, uint64_t> by_span;
  };

  absl::flat_hash_map<std::string, Function> functions_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FUNCTION_STATS_H_
