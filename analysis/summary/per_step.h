// What a step costs, and each op in it, in a few consecutive batches of steps. The spread of the
// batches is what tells a change from noise.
//
//   PerStepStats stats(reader.info());
//   for (const EventBatch& events : ...) stats.Add(events);
//   PerStep per_step = stats.Finish(verdict);
//
// Memory grows with the number of names and workers, and not with that of spans or steps.
// Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_PER_STEP_H_
#define PROFCTL_ANALYSIS_SUMMARY_PER_STEP_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/verdict.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"

namespace profctl::analysis {

// Every time is a mean for one step of one worker. A span belongs to the first step of its worker
// that ends no earlier than it does, whatever its thread.
struct OpPerStep {
  std::string name;
  bool collective = false;
  int64_t self_ns = 0;
  int64_t slowest_self_ns = 0;         // On PerStep::slowest.
  int64_t max_total_ns = 0;            // With the spans inside, on the worker that has the most.
  std::vector<int64_t> batch_self_ns;  // Empty for all but the largest ops.
};

// One worker's outermost spans, on all of its threads.
struct CpuPerStep {
  int64_t running_ns = 0;
  int64_t preempted_ns = 0;
};

struct PerStep {
  // For each batch: its whole steps summed over the workers, their mean, and the mean gap before.
  std::vector<int64_t> batch_steps;
  std::vector<int64_t> batch_step_ns;
  std::vector<int64_t> batch_between_ns;
  std::optional<size_t> slowest;  // The worker that the others wait for most.
  std::vector<OpPerStep> ops;     // By self time, the largest first.
  // For each worker, or empty. A step on a lane has no split of its own, and this stands in for it.
  std::vector<std::optional<CpuPerStep>> cpu;
};

class PerStepStats {
 public:
  // A step belongs to the batch for the part of the capture in which it ends. So the ranks of a
  // synchronous job, which are not independent samples, have that step in the same batch.
  static constexpr size_t kBatches = 24;
  static constexpr size_t kMaxOpsWithBatches = 64;
  static constexpr size_t kMaxNames = 10'000;

  explicit PerStepStats(const trace::CaptureInfo& info);

  void Add(const trace::EventBatch& events);

  PerStep Finish(const Verdict& verdict) const;

 private:
  // Unsigned, so that a file with absurd times cannot overflow them.
  using Sums = std::array<uint64_t, kBatches>;

  struct Op {
    std::string name;
    bool collective = false;
    Sums self_ns{};
  };
  struct Times {
    uint64_t self_ns = 0;
    uint64_t total_ns = 0;
  };
  struct CpuTimes {
    uint64_t running_ns = 0;
    uint64_t preempted_ns = 0;
  };
  // Spans of one name that ended close enough together to be in one batch.
  struct Subtotal {
    uint32_t op = 0;
    int64_t end_ns = 0;  // The end of one of them.
    Times times;
    CpuTimes cpu;  // Only of outermost spans.
  };
  // One name of the current events. Its subtotal takes the spans that end in (from_ns, to_ns].
  struct Slot {
    int64_t from_ns = 0;
    int64_t to_ns = 0;
    Subtotal subtotal;
    bool used = false;
  };
  struct Worker {
    size_t names = 0;  // The number of names that this worker was the first to use.
    int64_t whole_from_ns = 0;
    uint64_t steps = 0;
    // The start of its first whole step. Spans that end before it are left out.
    int64_t first_start_ns = -1;
    int64_t last_end_ns = -1;                 // Spans that end after this wait for their step.
    std::array<int64_t, kBatches> ends_ns{};  // The end of its last step in each batch.
    std::vector<Subtotal> waiting;
    absl::flat_hash_map<uint32_t, Times> ops;
    CpuTimes cpu;
  };

  size_t PartOf(int64_t ns) const;
  size_t BatchOf(const Worker& worker, int64_t end_ns) const;
  uint32_t Find(const trace::Name& name, Worker& worker);
  void AddStep(const trace::Event& step, Worker& worker);
  void Restart(Slot& slot, const trace::Name& name, int64_t end_ns, Worker& worker);
  void AssignToBatch(const Subtotal& subtotal, Worker& worker);
  void Count(const Subtotal& subtotal, size_t batch, Worker& worker);
  void StopWaiting(Worker& worker);
  std::optional<size_t> FindSlowest(const Verdict& verdict) const;

  int64_t from_ns_;  // Where the first batch begins, which is later than 0 after SkipSteps.
  int64_t part_ns_;
  Sums steps_{};
  Sums step_ns_{};
  Sums between_ns_{};
  std::vector<Worker> workers_;
  std::deque<Op> ops_;
  absl::flat_hash_map<std::string_view, uint32_t> by_name_;
  std::vector<Slot> slots_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_PER_STEP_H_
