// Summaries and workers' states as tables for a terminal.

#ifndef PROFCTL_ANALYSIS_SUMMARY_SUMMARY_TEXT_H_
#define PROFCTL_ANALYSIS_SUMMARY_SUMMARY_TEXT_H_

#include <cstddef>
#include <span>
#include <string>

#include "analysis/summary/summary.h"

namespace profctl::analysis {

// Lists the first `max_rows` ops or groups, functions and allocators. It only counts the losses,
// and the caller prints them.
//
// Where steps were judged the answer comes first, and without `all_tables` the whole fits a screen.
std::string SummaryText(const Summary& summary, size_t max_rows, bool all_tables = true);

std::string StatusText(std::span<const trace::WorkerInfo> workers);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_SUMMARY_TEXT_H_
