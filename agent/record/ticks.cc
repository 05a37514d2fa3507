#include "agent/record/ticks.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <chrono>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

namespace profctl::agent {

constinit std::atomic<bool> ticks_are_tsc = false;

bool TscIsReliable() {
#ifdef __x86_64__
  // The kernel withdraws the counter from this list when it finds it unstable or out of step.
  std::ifstream sources("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  bool offered = !sources.is_open();
  for (std::string source; sources >> source;) offered = offered || source == "tsc";

  constexpr unsigned kPowerLeaf = 0x80000007;
  constexpr unsigned kInvariantBit = 1U << 8;
  unsigned unused = 0;
  unsigned features = 0;
  return offered && __get_cpuid(kPowerLeaf, &unused, &unused, &unused, &features) != 0 &&
         (features & kInvariantBit) != 0;
#else
  return false;
#endif
}

TickScale::TickScale(const Clock& clock)
    : clock_(clock), base_(Read()), next_base_(base_), anchor_(base_) {
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  Update();
}

TickScale::Anchor TickScale::Read() const {
  // An interrupt between the reads spoils a try, so keep the quickest.
  constexpr int kTries = 5;
  Anchor best{};
  uint64_t narrowest = std::numeric_limits<uint64_t>::max();
  for (int i = 0; i < kTries; ++i) {
    const uint64_t before = ReadTicks();
    const int64_t ns = clock_.NowNs();
    const uint64_t width = ReadTicks() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {before + (width / 2), ns};
    }
  }
  return best;
}

void TickScale::Update() {
  constexpr int64_t kBaselineNs = 1'000'000'000;
  anchor_ = Read();
  if (anchor_.ticks > base_.ticks) {
    ns_per_tick_ = static_cast<double>(anchor_.ns - base_.ns) /
                   static_cast<double>(anchor_.ticks - base_.ticks);
  }
  if (anchor_.ns - next_base_.ns >= kBaselineNs) {
    base_ = next_base_;
    next_base_ = anchor_;
  }
}

}  // namespace profctl::agent
