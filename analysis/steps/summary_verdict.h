// Comes to a verdict on step summaries, with the detectors and the advice that judge a capture.
// docs/concepts/summaries.md gives the rules.

#ifndef PROFCTL_ANALYSIS_STEPS_SUMMARY_VERDICT_H_
#define PROFCTL_ANALYSIS_STEPS_SUMMARY_VERDICT_H_

#include <cstddef>
#include <vector>

#include "analysis/steps/summary_model.h"
#include "analysis/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

// It looks for no hang, and needs no history.
Verdict JudgeSummaries(const SummaryModel& built);

// Gives each worker that is in a phase a thread with that phase open, as a snapshot would.
void AddOpenPhases(trace::CaptureInfo& info);

// The culprits and suspects, up to `most`, and then some peers of each. It is all workers that take
// steps, if they are no more than `most`.
std::vector<size_t> ChooseForDetail(const Verdict& verdict, size_t most);

// Takes the spans, the lines and the advice from the verdict on the events of some workers.
// `indices` has the place in `info` of each worker of that verdict, or one past the last.
void AddDetail(const trace::CaptureInfo& info, const Verdict& detail,
               const std::vector<size_t>& indices, Verdict& verdict);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_STEPS_SUMMARY_VERDICT_H_
