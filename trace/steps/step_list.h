// One worker's steps, and how to tell from shared collectives which of two workers' steps are the
// same iteration. Not thread-safe.

#ifndef PROFCTL_TRACE_STEPS_STEP_LIST_H_
#define PROFCTL_TRACE_STEPS_STEP_LIST_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/model/event.h"

namespace profctl::trace {

// Steps are listed in memory, so all workers together may have only this many.
inline constexpr size_t kMaxListedSteps = size_t{1} << 22;

struct ListedStep {
  int64_t number = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  uint16_t depth = 0;
  bool cut_start = false;
};

// When a collective was asked for, which may be before it began.
int64_t CallTimeNs(const Event& collective);

struct StepList {
  // The last step that began by this time, or null.
  const ListedStep* At(int64_t ns) const;
  // Takes a collective whose sequence number is the job's own. Only the latest are kept.
  void AddCollective(const Event& event);

  std::vector<ListedStep> steps;                         // In order of time.
  std::deque<std::pair<uint64_t, int64_t>> collectives;  // An identity, and the call's time.
};

// The value with the most votes, and of those the one nearest to 0.
std::optional<int64_t> Elect(const std::map<int64_t, size_t>& votes);

// Knows in which step each collective was called.
class StepsOfCollectives {
 public:
  // Learns from a worker whose step numbers are right once `shift` is added.
  void Add(const StepList& worker, int64_t shift);
  // What to add to a worker's step numbers, if it shares a collective with those that were added.
  std::optional<int64_t> ShiftOf(const StepList& worker) const;

 private:
  absl::flat_hash_map<uint64_t, int64_t> steps_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STEPS_STEP_LIST_H_
