// Which workers the page shows. Where there are too many, the culprits stay.

#ifndef PROFCTL_ANALYSIS_REPORT_SHOWN_WORKERS_H_
#define PROFCTL_ANALYSIS_REPORT_SHOWN_WORKERS_H_

#include <cstddef>
#include <vector>

#include "analysis/summary/summary.h"

namespace profctl::analysis::report {

// All of these are indices into CaptureInfo::workers, which the page calls ids.
struct ShownWorkers {
  // Ordered by finding, and within a finding by their own time in its worst step. A finding about
  // the whole job has no culprits.
  std::vector<size_t> culprits;
  // The first finding's culprits, and those to compare them with. Either both or neither is empty.
  std::vector<size_t> suspects;
  std::vector<size_t> peers;
  bool rotates = false;  // The culprits take turns, and the suspect is that of the worst step.
  std::vector<size_t> listed;       // In the heat map and the tables. By rank.
  std::vector<size_t> in_timeline;  // Culprits first, and the rest by rank.
  std::vector<size_t> in_memory;    // Those, and the workers with the highest peaks.
};

ShownWorkers ChooseShownWorkers(const Summary& summary);

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_SHOWN_WORKERS_H_
