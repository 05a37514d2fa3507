// What a capture knows of one worker's clock, from rounds of pings. It makes no call itself. Times
// are on MonotonicNs unless a name says otherwise. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_WORKER_CLOCK_H_
#define PROFCTL_CLIENT_CAPTURE_WORKER_CLOCK_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/clock/clock_model.h"

namespace profctl::client {

// With fewer pings in a round, one delayed packet could decide the offset.
inline constexpr size_t kMinRoundPings = 4;

class WorkerClock {
 public:
  // Adds a ping to the current round. Returns whether the round needs another, to have `wanted`.
  bool AddPing(const trace::Ping& ping, size_t wanted);
  // Takes the offset and the round trip from the current round, which must have a ping.
  void Calibrate();
  // Ends the current round, and returns its pings.
  std::vector<trace::Ping> TakeRound();

  // These three come from Calibrate. The offset is the worker's time minus ours.
  int64_t offset_ns() const { return offset_ns_; }
  int64_t round_trip_ns() const { return round_trip_ns_; }
  const std::vector<trace::Ping>& first_round() const { return first_round_; }

  // Whether the clock can have shown `worker_ns` at some time from `from_ns` until now.
  bool CouldShow(int64_t worker_ns, int64_t from_ns) const;

 private:
  std::optional<trace::Ping> first_ping_;
  std::vector<trace::Ping> first_round_;
  std::vector<trace::Ping> round_;
  int64_t offset_ns_ = 0;
  int64_t round_trip_ns_ = 0;
};

// Two processes get the same id only if they share a monotonic clock. Empty if that is unknown.
const std::string& LocalClockId();

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_WORKER_CLOCK_H_
