// Adds up spans by name, over all workers, in memory that does not grow with their number.
// Not thread-safe.

#ifndef PROFCTL_TRACE_STATS_OP_STATS_H_
#define PROFCTL_TRACE_STATS_OP_STATS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/model/event.h"
#include "trace/stats/durations.h"

namespace profctl::trace {

// What threads did during some spans.
struct TimeSplit {
  int64_t running_ns = 0;
  int64_t preempted_ns = 0;
  int64_t blocked_ns = 0;

  // For a span with has_split. The parts add up to its duration, even where they were estimated.
  static TimeSplit Of(const Event& span) {
    const int64_t preempted_ns = std::clamp<int64_t>(span.preempted_ns, 0, span.duration_ns());
    const int64_t rest_ns = span.duration_ns() - preempted_ns;
    const int64_t blocked_ns = std::clamp<int64_t>(span.blocked_ns, 0, rest_ns);
    return {rest_ns - blocked_ns, preempted_ns, blocked_ns};
  }

  void Add(const TimeSplit& other) {
    running_ns = SaturatingAdd(running_ns, other.running_ns);
    preempted_ns = SaturatingAdd(preempted_ns, other.preempted_ns);
    blocked_ns = SaturatingAdd(blocked_ns, other.blocked_ns);
  }
};

// A cut span counts, and adds the time that is known. Its true length is not known, so it is left
// out of the mean, the minimum and the percentiles, unless all of the name's spans are cut.
struct OpRow {
  std::string name;
  uint64_t count = 0;
  uint64_t cut = 0;
  int64_t total_ns = 0;
  int64_t self_ns = 0;
  int64_t min_ns = 0;
  int64_t max_ns = 0;
  int64_t p50_ns = 0;
  int64_t p99_ns = 0;
  int64_t mean_ns = 0;
  std::optional<TimeSplit> split;  // Over the spans that have one.
  // The worker with the most self time in it, and that time.
  size_t top_worker = 0;
  int64_t top_self_ns = 0;
  bool on_gpu = false;  // Only kernels and copies have this name.
};

class OpStats {
 public:
  // Names past this many share one row, so that a name for every request cannot exhaust memory.
  static constexpr size_t kMaxNames = 100'000;
  static constexpr std::string_view kOtherNames = "[other names]";

  void Add(const EventBatch& batch);

  // By self time, the largest first.
  std::vector<OpRow> Rows() const;

 private:
  struct Op {
    std::string name;
    Durations whole;
    Durations cut;
    TimeSplit split;
    bool has_split = false;
    bool on_gpu = true;
  };
  // One name of the current batch.
  struct Slot {
    Op* op = nullptr;
    int64_t self_ns = 0;
  };

  Op* Find(std::string_view name);

  std::deque<Op> ops_;
  absl::flat_hash_map<std::string_view, Op*> by_name_;
  absl::flat_hash_map<std::pair<const Op*, size_t>, int64_t> self_ns_;  // By op and worker.
  std::vector<Slot> slots_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_OP_STATS_H_
