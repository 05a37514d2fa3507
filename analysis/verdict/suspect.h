// Work that looks too long, before it has been explained and priced.

#ifndef PROFCTL_ANALYSIS_VERDICT_SUSPECT_H_
#define PROFCTL_ANALYSIS_VERDICT_SUSPECT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "analysis/verdict.h"
#include "analysis/verdict/schedule.h"
#include "analysis/verdict/step_grid.h"

namespace profctl::analysis {

// What costs less than this share of a step is within what healthy jobs vary by.
inline constexpr double kMinCost = 0.04;

struct Suspect {
  // How much less work a node would have.
  struct Cut {
    size_t node;
    int64_t ns;
  };
  struct Example {
    Cell slow;
    Cell usual;  // What it should have been like.
    int64_t excess_ns;
  };

  void ApplyFix(Schedule::Work& work) const {
    for (const Cut& cut : cuts) work[cut.node] -= cut.ns;
  }

  Finding finding;  // Its `where` is empty until it is explained.
  std::vector<Cut> cuts;
  std::vector<Example> examples;
  bool is_lasting = true;  // Otherwise it comes and goes, as noise does.
  bool is_sought = false;  // A stall such as a snapshot is taken for. It is told whatever it costs.
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_SUSPECT_H_
