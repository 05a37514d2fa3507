// A worker's clock. Everything that a worker reports is timed by the one that its recorder was
// given, so a test can skew it. Thread-safe.

#ifndef PROFCTL_AGENT_RECORD_CLOCK_H_
#define PROFCTL_AGENT_RECORD_CLOCK_H_

#include <cstdint>

#include "base/system_clock.h"

namespace profctl::agent {

// More than the error of turning ticks into time. A window that is wider by this holds every event
// that was recorded for it.
inline constexpr int64_t kEdgeNs = 1'000;

class Clock {
 public:
  virtual ~Clock() = default;

  // Never runs backwards.
  virtual int64_t NowNs() const { return MonotonicNs(); }

  // Since the Unix epoch. May jump.
  virtual int64_t WallNs() const { return profctl::WallNs(); }
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_CLOCK_H_
