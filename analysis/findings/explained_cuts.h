// The parts of an edit that are known only once its suspect is explained.

#ifndef PROFCTL_ANALYSIS_FINDINGS_EXPLAINED_CUTS_H_
#define PROFCTL_ANALYSIS_FINDINGS_EXPLAINED_CUTS_H_

#include "analysis/findings/search.h"
#include "analysis/findings/step_profile.h"

namespace profctl::analysis {

// A stage has no peer to show which parts of its step are too long, and a pipeline gains only from
// shortening those. They are where the span to blame is.
void MoveCuts(const JobModel& model, const StepProfile& profile, Suspect& suspect);

// A rank that must share its CPU also does its part of transfers more slowly, where threads of its
// own do them. The edit speeds those up as much as its other work, but by no more than those
// threads were kept waiting.
void CutTransfers(const JobModel& model, const StepProfile& slow, const StepProfile& usual,
                  Suspect& suspect);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_EXPLAINED_CUTS_H_
