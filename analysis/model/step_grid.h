// Lines the workers' steps up with each other.

#ifndef PROFCTL_ANALYSIS_MODEL_STEP_GRID_H_
#define PROFCTL_ANALYSIS_MODEL_STEP_GRID_H_

#include <cstddef>
#include <vector>

#include "analysis/model/records.h"

namespace profctl::analysis {

// A row for each worker that takes steps, and in each the same steps, in order of time.
struct StepGrid {
  size_t rows() const { return workers.size(); }
  size_t columns() const { return steps.empty() ? 0 : steps.front().size(); }

  std::vector<size_t> workers;  // Indices into CaptureInfo::workers.
  std::vector<std::vector<Step>> steps;
  int64_t until_ns = trace::kMaxTimeNs;  // Where the records reached their limit, if they did.
  bool has_wall_clock = false;           // Nothing else aligns one of its workers.
};

// A place in the grid: one step, and the time since the step before.
struct Cell {
  size_t row;
  size_t column;
};

StepGrid AlignSteps(const Records& records);

// The data spans of a row's main thread, from its first step's start to its last one's end.
std::vector<NamedSpan> DataSpansOf(const Records& records, const StepGrid& grid, size_t row);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_STEP_GRID_H_
