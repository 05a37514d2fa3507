// Which workers of a large job get rows in the summary, so that it stays one screen long.

#ifndef PROFCTL_ANALYSIS_SUMMARY_LISTED_WORKERS_H_
#define PROFCTL_ANALYSIS_SUMMARY_LISTED_WORKERS_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "analysis/summary/summary.h"

namespace profctl::analysis {

// Returns indices into the workers, in order. It lists all of them if there are at most 16 or
// `max_rows`. Otherwise it lists half of `max_rows`: culprits, workers that failed or lost events,
// and the extremes of the rest.
std::vector<size_t> ChooseListedWorkers(const Summary& summary, size_t max_rows);

// A line that sums the others up. Empty if there are none.
std::string DescribeUnlistedWorkers(const Summary& summary, std::span<const size_t> listed);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_LISTED_WORKERS_H_
