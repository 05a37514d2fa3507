// The parts of a job that stand still, who is at the root of each, and whether that is a hang yet.

#ifndef PROFCTL_ANALYSIS_HANG_STANDSTILLS_H_
#define PROFCTL_ANALYSIS_HANG_STANDSTILLS_H_

#include <cstdint>
#include <vector>

#include "analysis/hang/roster.h"
#include "analysis/hang/wait_graph.h"
#include "analysis/hang/whereabouts.h"
#include "analysis/verdict/verdict.h"

namespace profctl::analysis {

struct Standstill {
  enum class Doubt : uint8_t {
    kNone,
    kNotLongYet,  // For this job.
    kAdvances,    // The culprit does, in other groups or steps.
    kMayBeBusy,   // Or have finished.
  };

  HangKind kind = HangKind::kStuck;
  Members culprits;
  Members waiting;
  // The sides of a mismatch or a cycle, the largest first. Otherwise the longest wait, if any.
  std::vector<const Wait*> waits;
  Whereabouts place;          // Of the first culprit.
  bool is_scattered = false;  // The other culprits are elsewhere.
  int64_t duration_ns = 0;
  Doubt doubt = Doubt::kNone;
};

// In a plain capture, `since_ns` have passed since the members' progress was read, and nothing
// began in them. The results point into the graph.
std::vector<Standstill> FindStandstills(const Roster& roster, const WaitGraph& graph,
                                        int64_t since_ns);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_STANDSTILLS_H_
