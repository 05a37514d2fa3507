#include "client/watch/reading.h"

#include <algorithm>
#include <array>

namespace profctl::client::watch {

std::optional<int64_t> UsualStepNs(std::span<const int64_t> earlier_ns) {
  if (earlier_ns.size() < kWarmUpSteps) return std::nullopt;
  const size_t count = std::min<size_t>(earlier_ns.size(), kUsualSteps);
  std::array<int64_t, kUsualSteps> times{};
  std::ranges::copy(earlier_ns.last(count), times.begin());
  std::nth_element(times.begin(), times.begin() + (count / 2), times.begin() + count);
  return Bounded(times[count / 2]);
}

std::optional<int64_t> IdleNs(const trace::WorkerInfo& worker) {
  std::optional<int64_t> idle_ns;
  const auto note = [&idle_ns](const trace::Milestone& milestone) {
    const int64_t ns = Bounded(milestone.inside ? milestone.age_ns : milestone.exit_age_ns);
    idle_ns = std::min(idle_ns.value_or(ns), ns);
  };
  if (worker.step) note(*worker.step);
  std::ranges::for_each(worker.collectives, note);
  return idle_ns;
}

int64_t Bounded(int64_t ns) {
  constexpr int64_t kMonthNs = int64_t{30} * 24 * 3600 * 1'000'000'000;
  return std::clamp<int64_t>(ns, 0, kMonthNs);
}

}  // namespace profctl::client::watch
