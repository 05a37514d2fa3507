#include "convert/import/common/collective_bounds.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::trace {
namespace {

// What is known of a collective on the reference's clock: some member entered no earlier than
// `entered_ns`, and left no later than `exited_ns`.
struct ReferenceTime {
  int64_t entered_ns;
  int64_t exited_ns;
};
using ReferenceTimes = absl::flat_hash_map<std::pair<uint32_t, int64_t>, ReferenceTime>;

int64_t Drift(int64_t ns) {
  return static_cast<int64_t>(std::ceil(kDriftLimit * std::abs(static_cast<double>(ns))));
}

// The middle of the worker's own span came no earlier than the others' entry less half the span,
// and no later than their exit plus half the span.
std::vector<Ping> Bounds(const std::vector<CollectiveTime>& timings,
                         const ReferenceTimes& reference_times) {
  std::vector<Ping> pings;
  for (const CollectiveTime& own : timings) {
    const auto found = reference_times.find(own.collective);
    if (found == reference_times.end()) continue;
    const int64_t half_ns = (own.exited_ns - own.entered_ns + 1) / 2;
    const int64_t reach_ns = half_ns + Drift(half_ns);
    const Ping ping{found->second.entered_ns - reach_ns, found->second.exited_ns + reach_ns,
                    own.entered_ns + half_ns};
    if (IsValidTime(ping.sent_ns) && IsValidTime(ping.received_ns)) pings.push_back(ping);
  }
  std::ranges::sort(pings, {}, &Ping::worker_ns);
  return pings;
}

// Marzullo's algorithm: the most pings that one offset at the middle time fits, allowing for drift.
std::vector<Ping> Agreeing(const std::vector<Ping>& pings) {
  const int64_t middle_ns = pings[pings.size() / 2].worker_ns;
  const auto range = [&](const Ping& ping) {
    const int64_t slack_ns = Drift(ping.worker_ns - middle_ns);
    return std::pair(ping.sent_ns - ping.worker_ns - slack_ns,
                     ping.received_ns - ping.worker_ns + slack_ns);
  };
  std::vector<std::pair<int64_t, bool>> edges;  // True for a range's end.
  for (const Ping& ping : pings) {
    if (ping.sent_ns > ping.received_ns) continue;
    edges.emplace_back(range(ping).first, false);
    edges.emplace_back(range(ping).second, true);
  }
  std::ranges::sort(edges);
  int open = 0;
  int most = 0;
  int64_t best_ns = 0;
  for (const auto& [ns, ends] : edges) {
    open += ends ? -1 : 1;
    if (open <= most) continue;
    most = open;
    best_ns = ns;
  }
  std::vector<Ping> agreeing = pings;
  std::erase_if(agreeing, [&](const Ping& ping) {
    const auto [low, high] = range(ping);
    return ping.sent_ns > ping.received_ns || best_ns < low || best_ns > high;
  });
  return agreeing;
}

// Wall clocks that fit every bound are most likely better than the bounds' middle.
void KeepPlaceIfItFits(std::vector<Ping>& pings) {
  const auto fits = [](const Ping& ping) {
    return ping.sent_ns <= ping.worker_ns && ping.worker_ns <= ping.received_ns;
  };
  if (!std::ranges::all_of(pings, fits)) return;
  for (Ping& ping : pings) {
    const int64_t error_ns =
        std::max(ping.worker_ns - ping.sent_ns, ping.received_ns - ping.worker_ns);
    ping.sent_ns = ping.worker_ns - error_ns;
    ping.received_ns = ping.worker_ns + error_ns;
  }
}

// The clock's own error widens what it says, so errors add up along a chain of groups.
void AddReferenceTimes(const std::vector<CollectiveTime>& timings, const std::vector<Ping>& pings,
                       ReferenceTimes& reference_times) {
  const ClockModel model(pings);
  int64_t from_ns = kMaxTimeNs;
  int64_t to_ns = -kMaxTimeNs;
  for (const CollectiveTime& own : timings) {
    from_ns = std::min(from_ns, own.entered_ns);
    to_ns = std::max(to_ns, own.exited_ns);
  }
  const int64_t error_ns = model.ErrorWithin(from_ns, to_ns);
  for (const CollectiveTime& own : timings) {
    const ReferenceTime corrected{model.Correct(own.entered_ns) - error_ns,
                                  model.Correct(own.exited_ns) + error_ns};
    // The first clock to report a collective is nearest to the reference, so its bound is kept.
    // Taking the tightest would let one worker's outliers spoil the bounds of all.
    if (IsValidTime(corrected.entered_ns) && IsValidTime(corrected.exited_ns)) {
      reference_times.try_emplace(own.collective, corrected);
    }
  }
}

}  // namespace

std::vector<ClockTie> TieClocks(const std::vector<std::vector<CollectiveTime>>& clocks) {
  std::vector<ClockTie> ties(clocks.size());
  std::vector<bool> tied(clocks.size());
  for (size_t reference = 0; reference < clocks.size(); ++reference) {
    if (tied[reference]) continue;
    tied[reference] = true;
    ties[reference].reference = reference;
    ReferenceTimes reference_times;
    AddReferenceTimes(clocks[reference], {}, reference_times);
    for (bool grew = !reference_times.empty(); std::exchange(grew, false);) {
      for (size_t i = reference + 1; i < clocks.size(); ++i) {
        if (tied[i]) continue;
        const std::vector<Ping> bounds = Bounds(clocks[i], reference_times);
        if (bounds.empty()) continue;
        std::vector<Ping> pings = Agreeing(bounds);
        ties[i].contradicted = 2 * pings.size() <= bounds.size();
        if (ties[i].contradicted) continue;
        KeepPlaceIfItFits(pings);
        AddReferenceTimes(clocks[i], pings, reference_times);
        ties[i] = {reference, std::move(pings)};
        tied[i] = grew = true;
      }
    }
  }
  return ties;
}

}  // namespace profctl::trace
