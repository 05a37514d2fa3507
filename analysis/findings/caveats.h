// What limits a verdict: the capture's own faults, and the model's checks of itself.

#ifndef PROFCTL_ANALYSIS_FINDINGS_CAVEATS_H_
#define PROFCTL_ANALYSIS_FINDINGS_CAVEATS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "analysis/model/job_model.h"
#include "analysis/verdict.h"

namespace profctl::analysis {

std::string WhyTooFewSteps(const JobModel& model);

// Why the model is not to be trusted at all, if it is not. The second includes the first.
std::optional<std::string> WhyRanksRepeat(const JobModel& model);
std::optional<std::string> WhyModelFails(const JobModel& model);

// Why a delay of `excess_ns`, which costs `cost_ns` a step, cannot be told from errors of
// measurement, if it cannot.
std::optional<std::string> WhyTooSmall(const JobModel& model, int64_t excess_ns, int64_t cost_ns);

// Why the price of such a delay is uncertain though the delay is not, if it is.
std::optional<std::string> WhyPriceIsUncertain(const JobModel& model, const Finding& finding,
                                               int64_t excess_ns);

// Adds a caveat for the workers that are not judged. Returns whether some of the capture's are not.
bool NoteOmissions(const JobModel& model, Verdict& verdict);

// Adds a caveat for each other limit. Returns whether a culprit could hide behind one.
bool AddCaveats(const JobModel& model, Verdict& verdict);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_CAVEATS_H_
