// Bounds the offsets between clocks from the collectives that they timed. Nobody leaves an
// all_reduce before the last member has entered it, which limits an offset from both sides as a
// ping does.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_BOUNDS_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_BOUNDS_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "convert/import/common/iterations.h"
#include "trace/clock/clock_model.h"

namespace profctl::trace {

// One worker's part in a collective.
struct CollectiveTime {
  std::pair<uint32_t, int64_t> collective;  // Its series, and its number in that.
  int64_t entered_ns = 0;
  int64_t exited_ns = 0;
  std::optional<PlaceInStep> place;  // Only where the number comes from this.
};

struct ClockTie {
  // The clock that this one was tied to, directly or through others. It may be itself.
  size_t reference = 0;
  // These treat this clock as the worker's and the reference as the coordinator's. A reference has
  // none.
  std::vector<Ping> pings;
  // It shares collectives with an earlier clock, and no offset fits most of them.
  bool contradicted = false;
};

// One result for each clock. Earlier clocks are preferred as references. Where a clock agrees with
// every bound as it stands, its pings leave it there. Times must be valid.
std::vector<ClockTie> TieClocks(const std::vector<std::vector<CollectiveTime>>& clocks);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_BOUNDS_H_
