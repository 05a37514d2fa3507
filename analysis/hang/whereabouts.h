// Where a worker is, by the threads in its snapshot. Results point into the WorkerInfo.

#ifndef PROFCTL_ANALYSIS_HANG_WHEREABOUTS_H_
#define PROFCTL_ANALYSIS_HANG_WHEREABOUTS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/verdict/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

struct Whereabouts {
  const trace::ThreadState* thread = nullptr;  // Null where the worker has none.
  const trace::OpenSpan* span = nullptr;
  std::string_view function;
  Cause cause = Cause::kUnknown;

  // The span's name, or else the function's without its file, or else nothing.
  std::string_view name() const;
};

// Innermost first.
std::vector<std::string_view> SplitFrames(std::string_view stack);

// The innermost frame that is not part of a language's runtime, or nothing.
std::string_view MeaningfulFunction(const trace::ThreadState& thread);

// The one that takes the steps, or that keeps the GIL from it. Null where the worker has none.
const trace::ThreadState* ThreadThatMatters(const trace::WorkerInfo& worker);

// For a worker that has not advanced for `still_ns`.
Whereabouts Locate(const trace::WorkerInfo& worker, int64_t still_ns);

// Whether it is in a collective's span, or in the code of a library that does collectives.
bool IsCommunicating(const trace::ThreadState& thread);

// Whether it is in a forward or a backward pass of PyTorch's.
bool IsInModel(const trace::ThreadState& thread);

// Whether its steps are PyTorch's, where each begins as the last one ends. Such a worker is in a
// step also while it evaluates, and after it has finished.
bool HasEndlessSteps(const trace::WorkerInfo& worker);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_WHEREABOUTS_H_
