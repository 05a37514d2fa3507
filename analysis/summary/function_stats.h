// Counts samples, and the CPU time that they stand for, by function over all workers. Memory grows
// with the number of functions. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_FUNCTION_STATS_H_
#define PROFCTL_ANALYSIS_SUMMARY_FUNCTION_STATS_H_

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/model/event.h"

namespace profctl::analysis {

struct FunctionRow {
  std::string name;
  uint64_t self_samples = 0;   // Samples in which it was the innermost function.
  uint64_t total_samples = 0;  // It was on the stack, once or more.
  // The CPU time that those samples stand for. Samples differ in that, so shares are computed from
  // these times.
  int64_t self_ns = 0;
  int64_t total_ns = 0;
  // The innermost span that most of its total time fell in, and how much did. Absent where more
  // fell outside every span.
  std::optional<std::string> span;
  uint64_t span_samples = 0;
  int64_t span_ns = 0;
  std::map<size_t, int64_t> total_ns_by_worker;  // Those that have any.
};

class FunctionStats {
 public:
  void Add(const trace::EventBatch& batch);

  // By self time and then by total, the largest first.
  std::vector<FunctionRow> Rows() const;

 private:
  struct Weight {
    void Add(const Weight& other);
    auto operator<=>(const Weight&) const = default;

    int64_t ns = 0;
    uint64_t samples = 0;
  };

  struct Function {
    Weight self;
    Weight total;
    Weight outside_spans;
    std::map<size_t, int64_t> by_worker;
    absl::flat_hash_map<std::string, Weight> by_span;
  };

  absl::flat_hash_map<std::string, Function> functions_;
  size_t span_bytes_ = 0;  // The memory that every function's by_span and by_worker take.
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_FUNCTION_STATS_H_
