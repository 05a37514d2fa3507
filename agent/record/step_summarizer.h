// Divides the time of the thread that takes the steps into the parts of a step's summary. Calls
// from other threads do nothing, unless they say otherwise. Thread-safe, and nothing here waits or
// allocates but the two that read.

#ifndef PROFCTL_AGENT_RECORD_STEP_SUMMARIZER_H_
#define PROFCTL_AGENT_RECORD_STEP_SUMMARIZER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "trace/model/step_summary.h"

namespace profctl::agent {

// Summaries are on until this says otherwise.
void KeepStepSummaries(bool on);
bool KeepsStepSummaries();

// Makes the caller the thread that takes the steps, and ends the summary of the step before.
void SummarizeStep(int64_t number);

inline constexpr int kSummaryTicketBits = 19;

// Each returns a ticket for EndSummaryPart, or 0. Only the outermost phase and wait count.
uint32_t BeginSummaryPhase(std::string_view name);
uint32_t BeginSummaryWait(trace::SummaryPart::Kind kind, std::string_view group = {});
void EndSummaryPart(uint32_t ticket);

void CountSummaryTransfer(trace::SummaryTransfer transfer);
// Any thread may call these three.
void CountSummaryCollective();
void AddSummaryCollectiveNs(int64_t ns);
void AddSummaryCollectionNs(int64_t ns);

// Times are on MonotonicNs. The arguments are those of StepArchive::Latest.
trace::StepSummaries ReadStepSummaries(size_t count, int64_t from_ns, int64_t until_ns);
trace::StepHistory ReadStepHistory();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_STEP_SUMMARIZER_H_
