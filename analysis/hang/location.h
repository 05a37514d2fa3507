// Where a worker is, by the threads in its snapshot. Results point into the WorkerInfo.

#ifndef PROFCTL_ANALYSIS_HANG_LOCATION_H_
#define PROFCTL_ANALYSIS_HANG_LOCATION_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

struct Location {
  const trace::ThreadState* thread = nullptr;  // Null where the worker has none.
  const trace::OpenSpan* span = nullptr;
  std::string_view function;
  Cause cause = Cause::kUnknown;

  // The span's name, or else the function's without its file, or else nothing.
  std::string_view name() const;
};

// The frames come innermost first.
std::vector<std::string_view> SplitFrames(std::string_view stack);

// The frames that are not part of a language's runtime: Python's, and then the native ones.
std::vector<std::string_view> MeaningfulFrames(const trace::ThreadState& thread);

// The first of those, or nothing.
std::string_view MeaningfulFunction(const trace::ThreadState& thread);

// The thread that runs the steps or, if that one waits for the GIL, the GIL's holder. Null if the
// worker reported no threads.
const trace::ThreadState* PrimaryThread(const trace::WorkerInfo& worker);

// Locates a worker that has not advanced for `stalled_ns`.
Location Locate(const trace::WorkerInfo& worker, int64_t stalled_ns);

// Whether the thread is in the span of a collective or a wait, or in the code of a library that
// does collectives.
bool IsCommunicating(const trace::ThreadState& thread);

// Whether the thread is in a forward or a backward pass of PyTorch's.
bool IsInModel(const trace::ThreadState& thread);

// Whether the worker's steps are PyTorch's, where each begins as the last one ends. Such a worker
// is in a step also while it evaluates, and after it has finished.
bool HasEndlessSteps(const trace::WorkerInfo& worker);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_LOCATION_H_
