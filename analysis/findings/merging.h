// Joins the suspects that have the same explanation, so that one fault on several ranks is one
// finding.

#ifndef PROFCTL_ANALYSIS_FINDINGS_MERGING_H_
#define PROFCTL_ANALYSIS_FINDINGS_MERGING_H_

#include <vector>

#include "analysis/findings/search.h"

namespace profctl::analysis {

// Also settles each finding's kind and steps, and drops those that are not explained.
std::vector<Suspect> MergeSuspects(const JobModel& model, std::vector<Suspect> suspects);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_MERGING_H_
