// How high a worker's memory can have been. An allocator's count begins when recording does, so its
// peak alone is a lower bound.

#ifndef PROFCTL_ANALYSIS_SUMMARY_MEMORY_BOUND_H_
#define PROFCTL_ANALYSIS_SUMMARY_MEMORY_BOUND_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "analysis/summary/summary.h"

namespace profctl::analysis {

// An upper bound on the peak of each of a worker's allocators, if the capture gives one.
std::optional<int64_t> PeakUpperBound(const Summary& summary, size_t worker);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_MEMORY_BOUND_H_
