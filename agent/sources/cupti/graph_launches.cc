#include "agent/sources/cupti/graph_launches.h"

namespace profctl::agent::cupti {
namespace {

// Work is checked about 250 ms after it has run, so this serves 60,000 launches a second, in 1 MB.
constexpr size_t kMaxGraphLaunches = 16'000;
// CUPTI interpolates the device's times, which can put work a little before its launch.
constexpr int64_t kMaxClockErrorNs = 100'000;

}  // namespace

void GraphLaunches::Add(const Record& call) {
  const auto [entry, added] = launches_.try_emplace(call.correlation, call.start_ns, call.end_ns);
  // The runtime's call and the driver's inside it are one launch.
  Launch& launch = entry->second;
  launch.is_repeated |= call.start_ns > launch.end_ns || call.end_ns < launch.start_ns;
  if (added) order_.push_back(call.correlation);
  if (order_.size() <= kMaxGraphLaunches) return;
  launches_.erase(order_.front());
  order_.pop_front();
}

bool GraphLaunches::Agree(const Record& work) const {
  const auto found = launches_.find(work.correlation);
  if (found == launches_.end()) return work.graph == 0;
  return work.graph != 0 && !found->second.is_repeated &&
         found->second.start_ns <= work.start_ns + kMaxClockErrorNs;
}

}  // namespace profctl::agent::cupti
