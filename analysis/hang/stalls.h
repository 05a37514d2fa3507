// Finds the stalled parts of a job, the ranks at the root of each, and whether each is a hang yet.

#ifndef PROFCTL_ANALYSIS_HANG_STALLS_H_
#define PROFCTL_ANALYSIS_HANG_STALLS_H_

#include <cstdint>
#include <vector>

#include "analysis/hang/location.h"
#include "analysis/hang/membership.h"
#include "analysis/hang/wait_graph.h"
#include "analysis/verdict.h"

namespace profctl::analysis {

struct Stall {
  // Why the stall is not reported as a hang. With kNone it is one.
  enum class Caveat : uint8_t {
    kNone,
    kNotLongYet,  // It has not lasted long enough for this job.
    kAdvances,    // The culprit makes progress in other groups or steps.
    kMayBeBusy,   // The culprit may be doing other work, or have finished.
    kMayReturn,   // The culprit may only be pausing, as Pause::kMayReturn says.
    kLongTask,    // The culprit is seen to save or evaluate.
  };

  HangKind kind = HangKind::kStuck;
  Members culprits;
  Members waiting;
  // For a mismatch or a cycle, its sides, the largest first. Otherwise the longest wait, if any.
  std::vector<const Wait*> waits;
  Location place;             // Where the first culprit is.
  bool is_scattered = false;  // The other culprits are elsewhere.
  int64_t duration_ns = 0;
  Caveat caveat = Caveat::kNone;
};

// In a plain capture, `since_ns` is the time since the members' progress was read, during which
// no step or collective began, and `busy` says which members recorded spans meanwhile. The results
// point into the graph.
std::vector<Stall> FindStalls(const Membership& membership, const WaitGraph& graph,
                              int64_t since_ns, const std::vector<bool>& busy);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_STALLS_H_
