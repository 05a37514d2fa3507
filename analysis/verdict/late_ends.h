// PyTorch wakes whoever waits for a collective before it ends the collective's range, and may then
// lose the CPU to them. So the range can outlast the wait, and even the step.

#ifndef PROFCTL_ANALYSIS_VERDICT_LATE_ENDS_H_
#define PROFCTL_ANALYSIS_VERDICT_LATE_ENDS_H_

#include "analysis/verdict/milestones.h"
#include "analysis/verdict/step_grid.h"

namespace profctl::analysis {

// Ends each collective of such a worker no later than the first phase or step that it finished
// after the collective was complete elsewhere.
void TrimLateEnds(const StepGrid& grid, Milestones& milestones);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_LATE_ENDS_H_
