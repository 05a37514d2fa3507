// Settles which collectives on a GPU its other work waits for at once. Where kernels were not
// recorded, the time in any other collective may hide work.

#ifndef PROFCTL_ANALYSIS_MODEL_BLOCKING_COLLECTIVES_H_
#define PROFCTL_ANALYSIS_MODEL_BLOCKING_COLLECTIVES_H_

#include <span>

#include "analysis/model/matches.h"
#include "analysis/model/records.h"
#include "analysis/model/step_grid.h"

namespace profctl::analysis {

// Sets Collective::blocks_stream. Call it before ResolveWaits, which drops the waits that it needs.
void MarkBlockingCollectives(const StepGrid& grid, std::span<const Match> matches,
                             Records& records);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_BLOCKING_COLLECTIVES_H_
