// The two clocks that workers and the coordinator read.

#ifndef PROFCTL_BASE_SYSTEM_CLOCK_H_
#define PROFCTL_BASE_SYSTEM_CLOCK_H_

#include <cstdint>
#include <ctime>

namespace profctl {

inline int64_t ReadClockNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (now.tv_sec * 1'000'000'000) + now.tv_nsec;
}

// Reads the raw clock, because NTP steers CLOCK_MONOTONIC by more than the clock model allows for.
inline int64_t MonotonicNs() { return ReadClockNs(CLOCK_MONOTONIC_RAW); }

// The time since the Unix epoch. It only labels a capture, and nothing is aligned by it.
inline int64_t WallNs() { return ReadClockNs(CLOCK_REALTIME); }

}  // namespace profctl

#endif  // PROFCTL_BASE_SYSTEM_CLOCK_H_
