// Puts into words what a capture lacks, and what else its reader should know.

#ifndef PROFCTL_ANALYSIS_SUMMARY_SUMMARY_NOTES_H_
#define PROFCTL_ANALYSIS_SUMMARY_SUMMARY_NOTES_H_

#include <cstddef>
#include <span>

#include "analysis/summary/summary.h"

namespace profctl::analysis {

// `summary` must be otherwise finished. The workers in `past_name_limit` had too many names.
void AddLossesAndNotes(std::span<const size_t> past_name_limit, Summary& summary);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_SUMMARY_NOTES_H_
