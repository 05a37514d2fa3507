// The summary's tables of how far ops and collectives are from their limits. Each may be empty.

#ifndef PROFCTL_ANALYSIS_SUMMARY_RATE_TABLES_H_
#define PROFCTL_ANALYSIS_SUMMARY_RATE_TABLES_H_

#include <cstddef>
#include <string>

#include "analysis/summary/summary.h"

namespace profctl::analysis {

// A sentence on all the ops that ran on a GPU with known peaks.
std::string DescribeRates(const Summary& summary);

std::string RateTable(const Summary& summary, size_t max_rows);
std::string BandwidthTable(const Summary& summary, size_t max_rows);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_RATE_TABLES_H_
