// Looks for each kind of fault in turn. Each is fixed before the next is looked for, so that no
// stretch of time is found twice.

#ifndef PROFCTL_ANALYSIS_VERDICT_SUSPECTS_H_
#define PROFCTL_ANALYSIS_VERDICT_SUSPECTS_H_

#include <cstddef>
#include <vector>

#include "analysis/verdict/milestones.h"
#include "analysis/verdict/schedule.h"
#include "analysis/verdict/suspect.h"

namespace profctl::analysis {

// The rows of one role in one job. Without roles, a pipeline's stages are told by their transfers.
using Peers = std::vector<size_t>;
std::vector<Peers> GroupPeers(const trace::CaptureInfo& info, const Schedule& schedule);

std::vector<Suspect> FindSuspects(const Milestones& milestones, const Schedule& schedule,
                                  const std::vector<Peers>& groups);

// What the searches share.
struct Search {
  // Does nothing with one that has no cuts.
  void Add(Suspect suspect);
  int64_t OfStep(double share) const;

  const Milestones& milestones;
  const Schedule& schedule;
  const std::vector<Peers>& groups;
  Schedule::Work work;  // With the suspects so far fixed.
  std::vector<Suspect> suspects;
};

void FindDataWaits(Search& search);
void FindSlowTransfers(Search& search);
// Stragglers and unbalanced stages.
void FindLastingFaults(Search& search);
// Stalls, and stragglers that come and go.
void FindPassingFaults(Search& search);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_SUSPECTS_H_
