// What a capture holds, in one pass: each worker's counts and step times, and the ops.

#ifndef PROFCTL_ANALYSIS_SUMMARY_H_
#define PROFCTL_ANALYSIS_SUMMARY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/capture_info.h"
#include "trace/capture_reader.h"
#include "trace/durations.h"
#include "trace/op_stats.h"

namespace profctl::analysis {

struct WorkerSummary {
  uint64_t spans = 0;  // Steps and collectives included.
  uint64_t instants = 0;
  trace::Durations steps;     // The whole ones.
  int64_t collective_ns = 0;  // Summed over its threads.
};

struct Summary {
  trace::CaptureInfo info;
  std::vector<WorkerSummary> workers;  // One for each of info.workers.
  std::vector<trace::OpRow> ops;
  // What is missing, a sentence for each thing. A capture with no loss is complete.
  std::vector<std::string> losses;
  // What a reader should know, though nothing is missing.
  std::vector<std::string> notes;
};

absl::StatusOr<Summary> Summarize(trace::CaptureReader& reader);

// For a capture that failed, and so has no file.
Summary SummarizeFailure(std::vector<trace::WorkerInfo> workers, std::string cause);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_H_
