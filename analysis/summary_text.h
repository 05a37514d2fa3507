// Summaries and workers' states as tables for a terminal.

#ifndef PROFCTL_ANALYSIS_SUMMARY_TEXT_H_
#define PROFCTL_ANALYSIS_SUMMARY_TEXT_H_

#include <cstddef>
#include <span>
#include <string>

#include "analysis/summary.h"

namespace profctl::analysis {

// Lists the `max_ops` costliest ops. The losses are counted here, and left to the caller to tell.
std::string SummaryText(const Summary& summary, size_t max_ops);

std::string StatusText(std::span<const trace::WorkerInfo> workers);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_TEXT_H_
