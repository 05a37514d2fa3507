// What step summaries cannot show.

#ifndef PROFCTL_ANALYSIS_STEPS_SUMMARY_CAVEATS_H_
#define PROFCTL_ANALYSIS_STEPS_SUMMARY_CAVEATS_H_

#include <optional>
#include <string>

#include "analysis/steps/summary_model.h"
#include "analysis/verdict.h"

namespace profctl::analysis {

// Why they are not to be judged at all, if they are not.
std::optional<std::string> WhySummariesFail(const SummaryModel& built);

// Whether a delay of a GPU's host is surely no wait for that GPU, which summaries miss in part.
bool IsSurelyTheHosts(const Finding& finding);

// Adds a caveat for each limit, and its suspects. Returns whether a culprit could hide behind one.
bool AddSummaryCaveats(const SummaryModel& built, Verdict& verdict);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_STEPS_SUMMARY_CAVEATS_H_
