// What a capture holds: each worker's counts, step times, counters and allocators, then the ops and
// the sampled functions. It takes one pass, and a second over the workers that have allocations.

#ifndef PROFCTL_ANALYSIS_SUMMARY_SUMMARY_H_
#define PROFCTL_ANALYSIS_SUMMARY_SUMMARY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/hang/stack_groups.h"
#include "analysis/summary/allocator_stats.h"
#include "analysis/summary/bus_bandwidth.h"
#include "analysis/summary/function_stats.h"
#include "analysis/summary/gpu_readings.h"
#include "analysis/summary/gpu_stats.h"
#include "analysis/summary/op_rates.h"
#include "analysis/summary/per_step.h"
#include "analysis/summary/span_groups.h"
#include "analysis/verdict.h"
#include "trace/file/capture_reader.h"
#include "trace/model/capture_info.h"
#include "trace/stats/durations.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {

struct SummaryOptions {
  GroupBy group_by = GroupBy::kOp;
  SortBy sort = SortBy::kSelf;
  uint32_t skip_steps = 0;  // Summarize narrows the reader's windows to leave these out.
  // Summarize makes the reader give the spans of this name as the steps.
  std::optional<std::string> step_span;
};

// From the words in kGroupByNames and kSortByNames.
absl::StatusOr<SummaryOptions> ParseSummaryOptions(std::string_view group_by,
                                                   std::string_view sort);

// The finite values of one process counter.
struct CounterSummary {
  uint64_t count = 0;
  int64_t first_ns = 0;
  int64_t last_ns = 0;
  double first = 0;
  double last = 0;
  double min = 0;
  double max = 0;
};

struct WorkerSummary {
  uint64_t spans = 0;     // Steps and collectives included.
  uint64_t instants = 0;  // Counter values and markers.
  uint64_t samples = 0;
  trace::Durations steps;                      // Only whole steps count.
  std::optional<trace::TimeSplit> step_split;  // Summed over the whole steps that have a split.
  int64_t collective_ns = 0;                   // Summed over its threads.
  int64_t gpu_collective_ns = 0;  // As NCCL reports it. collective_ns is at least this.
  std::map<std::string, CounterSummary, std::less<>> process_counters;
  std::vector<AllocatorRow> allocators;
  std::vector<GpuRow> gpus;
  std::map<uint32_t, GpuReadings> gpu_readings;  // By device.
};

struct Summary {
  trace::CaptureInfo info;
  SummaryOptions options;
  std::vector<WorkerSummary> workers;  // One for each of info.workers.
  std::vector<GroupRow> ops;
  std::vector<GroupRow> groups;  // Empty when grouping by op.
  std::vector<FunctionRow> functions;
  std::vector<KernelRow> kernels;
  std::vector<RateRow> rates;
  std::vector<BandwidthRow> bandwidths;
  Verdict verdict;
  std::string detail_path;  // Of the capture that `diagnose --detail` took.
  PerStep per_step;
  std::vector<StackGroup> stacks;  // Of a snapshot.
  // What is missing, a sentence for each thing. A capture with no loss is complete.
  std::vector<std::string> losses;
  // What a reader should know, though nothing is missing.
  std::vector<std::string> notes;
};

absl::StatusOr<Summary> Summarize(trace::CaptureReader& reader, const SummaryOptions& options = {});

// For step summaries alone. The verdict has all but what the workers' histories add.
Summary SummarizeSteps(trace::CaptureInfo info, const SummaryOptions& options = {});
// The same without the tables, which take as long again.
Summary JudgeSteps(trace::CaptureInfo info);

// Summarizes a capture that failed, and so has no file.
Summary SummarizeFailure(std::vector<trace::WorkerInfo> workers, std::string cause);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_SUMMARY_H_
