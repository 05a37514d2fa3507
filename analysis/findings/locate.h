// Names the function and the line of a suspect whose host is slow, from wall samples.

#ifndef PROFCTL_ANALYSIS_FINDINGS_LOCATE_H_
#define PROFCTL_ANALYSIS_FINDINGS_LOCATE_H_

#include "analysis/findings/search.h"
#include "analysis/model/places.h"

namespace profctl::analysis {

// Sets the finding's place. It may also make its cause more exact, which must have been set.
void LocateSuspect(const JobModel& model, const Surroundings& surroundings, Suspect& suspect);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_LOCATE_H_
