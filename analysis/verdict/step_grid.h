// Lines the workers' steps up with each other.

#ifndef PROFCTL_ANALYSIS_VERDICT_STEP_GRID_H_
#define PROFCTL_ANALYSIS_VERDICT_STEP_GRID_H_

#include <cstddef>
#include <vector>

#include "analysis/verdict/milestones.h"

namespace profctl::analysis {

// With fewer, noise cannot be measured: only a glaring straggler is found, and no job is healthy.
inline constexpr size_t kEnoughSteps = 5;
// One step cannot tell a straggler from a pause.
inline constexpr size_t kFewestSteps = 2;

// A row for each worker that takes steps, and in each the same steps, in order of time.
struct StepGrid {
  size_t rows() const { return workers.size(); }
  size_t columns() const { return steps.empty() ? 0 : steps.front().size(); }

  std::vector<size_t> workers;  // Indices into CaptureInfo::workers.
  std::vector<std::vector<Step>> steps;
  bool is_shortened = false;     // The capture goes on past the limit of Milestones.
  bool lacks_beginning = false;  // A snapshot's made room for its end.
  bool has_wall_clock = false;   // Nothing else aligns one of its workers.
};

// A place in the grid: one step, and the time since the step before.
struct Cell {
  size_t row;
  size_t column;
};

StepGrid AlignSteps(const Milestones& milestones);

// The data spans of a row's main thread, from its first step's start to its last one's end.
std::vector<DataSpan> DataSpansOf(const Milestones& milestones, const StepGrid& grid, size_t row);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_STEP_GRID_H_
