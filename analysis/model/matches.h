// Joins the members' records of each collective.

#ifndef PROFCTL_ANALYSIS_MODEL_MATCHES_H_
#define PROFCTL_ANALYSIS_MODEL_MATCHES_H_

#include <cstdint>
#include <vector>

#include "analysis/model/records.h"
#include "analysis/model/step_grid.h"

namespace profctl::analysis {

struct Match {
  int64_t last_start_ns = 0;
  int64_t first_end_ns = trace::kMaxTimeNs;  // Of those that receive something.
  uint32_t channel = 0;
  uint32_t members = 0;  // Those in the capture.
  uint16_t name = 0;
  bool ends_late = false;  // A member's end may be late for reasons of its own.
};

// Sets Collective::match for the grid's workers, as an index into the result.
std::vector<Match> MatchCollectives(const StepGrid& grid, Records& records);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_MATCHES_H_
