// Decides when each worker's clock is pinged. Rounds of pings that overlap slow each other down, so
// they take turns; several run at once only where most of a round trip is spent in the network.
// Times are on MonotonicNs. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_PING_PACER_H_
#define PROFCTL_CLIENT_CAPTURE_PING_PACER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "client/capture/worker_capture.h"

namespace profctl::client {

class PingPacer {
 public:
  // The more workers, the shorter and rarer their rounds.
  explicit PingPacer(size_t workers);

  // Queues the worker, if a round is due and it is not queued already.
  void Offer(WorkerCapture& worker, int64_t now_ns);

  // Starts the rounds whose turn has come. Call it whenever one ends, and at each tick.
  void Advance(int64_t now_ns);

 private:
  // The fastest round trip of the last few rounds.
  int64_t RoundTripNs() const;

  const size_t pings_;
  const int64_t interval_ns_;
  const int64_t lanes_;
  std::vector<bool> queued_;  // By the worker's index.
  std::deque<WorkerCapture*> queue_;
  std::vector<const WorkerCapture*> running_;
  std::deque<int64_t> round_trips_ns_;
  int64_t next_turn_ns_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_PING_PACER_H_
