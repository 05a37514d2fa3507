// Lays a worker's step summaries out as events, so that what reads events can read them. A step's
// parts follow each other from its start, with the waits last, wherever they really were.
// Not thread-safe.

#ifndef PROFCTL_ANALYSIS_STEPS_SUMMARY_EVENTS_H_
#define PROFCTL_ANALYSIS_STEPS_SUMMARY_EVENTS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "analysis/steps/summary_model.h"
#include "trace/model/event.h"

namespace profctl::analysis {

// The span that stands for SummaryRow::slow_transfer_ns.
inline constexpr std::string_view kSlowTransferName = "[slow transfer]";

class SummaryEvents {
 public:
  explicit SummaryEvents(const SummaryModel& built) : built_(built) {}

  // Each batch is valid until the next call.
  const trace::EventBatch& AsMeasured(size_t row) { return LayOut(row, /*is_modelled=*/false); }
  // On the graph's timeline, with collections, and without waits.
  const trace::EventBatch& AsModelled(size_t row) { return LayOut(row, /*is_modelled=*/true); }

 private:
  const trace::EventBatch& LayOut(size_t row, bool is_modelled);

  const SummaryModel& built_;
  trace::StepSummaries summaries_;
  trace::EventBatch batch_;
  absl::node_hash_map<std::pair<trace::SummaryPart::Kind, std::string>, std::string> labels_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_STEPS_SUMMARY_EVENTS_H_
