// Ticks are the cheapest steady clock that the machine has: the time-stamp counter where it can
// be trusted, and monotonic nanoseconds elsewhere. Threads record ticks, and the drain turns them
// into the worker's time.

#ifndef PROFCTL_AGENT_RECORD_TICKS_H_
#define PROFCTL_AGENT_RECORD_TICKS_H_

#include <atomic>
#include <cstdint>

#include "agent/record/clock.h"
#include "base/system_clock.h"

namespace profctl::agent {

// Set once, before anything records. Relaxed loads suffice: a thread records only after it has
// acquired the arena, which is published later.
extern constinit std::atomic<bool> ticks_are_tsc;

// Whether the counter runs at one rate, in step on all cores.
bool TscIsReliable();

inline bool TicksAreTsc() { return ticks_are_tsc.load(std::memory_order_relaxed); }

// Call it only if TicksAreTsc().
inline uint64_t ReadTsc() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

inline uint64_t ReadTicks() {
  if (TicksAreTsc()) [[likely]] {
    return ReadTsc();
  }
  return MonotonicNs();
}

// Follows the relation between ticks and a clock. Not thread-safe.
class TickScale {
 public:
  // Takes a millisecond, to measure the rate.
  explicit TickScale(const Clock& clock);

  // Reads the ticks and the clock again. Conversions are most exact near this moment.
  void Update();

  uint64_t anchor_ticks() const { return anchor_.ticks; }
  int64_t anchor_ns() const { return anchor_.ns; }
  double ns_per_tick() const { return ns_per_tick_; }

 private:
  struct Anchor {
    uint64_t ticks;
    int64_t ns;
  };

  Anchor Read() const;

  const Clock& clock_;
  Anchor base_;  // The rate is measured from here, normally a second or two ago.
  Anchor next_base_;
  Anchor anchor_;
  double ns_per_tick_ = 1;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_TICKS_H_
