#include "client/capture/ping_pacer.h"

#include <algorithm>

namespace profctl::client {
namespace {

// One round for each worker adds up to about this many pings, within the bounds on a round.
constexpr size_t kAllPings = 1024;
constexpr size_t kMaxRoundPings = 32;
constexpr int64_t kIntervalPerWorkerNs = 5'000'000;
// More than a ping takes of this process's time, so pings this far apart do not queue.
constexpr int64_t kPingNs = 250'000;
// For each so many workers, one more round runs at a time. Their bounds are then looser, but the
// user would otherwise wait for seconds.
constexpr size_t kWorkersPerLane = 2048;
constexpr int64_t kMaxRounds = 256;
// This many more rounds may run if rounds take over twice their time, as on a busy machine.
constexpr int64_t kSpareRounds = 3;
// A round that is silent for this long beyond two round trips gives up its slot.
constexpr int64_t kPingTimeoutNs = 4'000'000;
// Turns that fell between two calls are made up for, this far back.
constexpr int64_t kCatchUpNs = 2'000'000;
constexpr size_t kRememberedRounds = 16;

}  // namespace

PingPacer::PingPacer(size_t workers)
    : pings_(std::clamp(kAllPings / std::max<size_t>(workers, 1), kMinRoundPings, kMaxRoundPings)),
      interval_ns_(
          std::max(kMinRoundIntervalNs, kIntervalPerWorkerNs * static_cast<int64_t>(workers))),
      lanes_(static_cast<int64_t>(1 + (workers / kWorkersPerLane))),
      queued_(workers) {}

void PingPacer::Offer(WorkerCapture& worker, int64_t now_ns) {
  if (!worker.WantsRound(now_ns) || queued_[worker.index()]) return;
  queued_[worker.index()] = true;
  queue_.push_back(&worker);
}

int64_t PingPacer::RoundTripNs() const {
  return round_trips_ns_.empty() ? 0 : std::ranges::min(round_trips_ns_);
}

void PingPacer::Advance(int64_t now_ns) {
  const int64_t timeout_ns = kPingTimeoutNs + (2 * RoundTripNs());
  std::erase_if(running_, [&](const WorkerCapture* worker) {
    if (worker->in_round()) return now_ns - worker->pinged_ns() > timeout_ns;
    if (worker->round_trip_ns() > 0) round_trips_ns_.push_back(worker->round_trip_ns());
    return true;
  });
  while (round_trips_ns_.size() > kRememberedRounds) round_trips_ns_.pop_front();

  const int64_t slots = std::clamp<int64_t>(RoundTripNs() / kPingNs, lanes_, kMaxRounds);
  const int64_t turn_ns = kPingNs * static_cast<int64_t>(pings_) / lanes_;
  const auto has_turn = [&] {
    const int64_t beyond = std::ssize(running_) - slots;
    return beyond < kSpareRounds && now_ns >= next_turn_ns_ + (beyond < 0 ? 0 : turn_ns);
  };
  if (running_.empty()) next_turn_ns_ = now_ns;
  while (!queue_.empty() && has_turn()) {
    WorkerCapture& worker = *queue_.front();
    queue_.pop_front();
    queued_[worker.index()] = false;
    if (!worker.WantsRound(now_ns)) continue;
    running_.push_back(&worker);
    const bool is_spare = std::ssize(running_) > slots;
    next_turn_ns_ = std::max(next_turn_ns_, now_ns - (is_spare ? 0 : kCatchUpNs)) + turn_ns;
    worker.StartRound(pings_, interval_ns_);
  }
}

}  // namespace profctl::client
