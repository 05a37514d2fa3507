// Puts into words what a capture lacks, and what else its reader should know.

#ifndef PROFCTL_ANALYSIS_SUMMARY_NOTES_H_
#define PROFCTL_ANALYSIS_SUMMARY_NOTES_H_

#include "analysis/summary.h"

namespace profctl::analysis {

// For a summary that is otherwise finished.
void AddLossesAndNotes(Summary& summary);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_NOTES_H_
