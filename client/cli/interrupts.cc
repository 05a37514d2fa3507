#include "client/cli/interrupts.h"

#include "base/system_clock.h"

namespace profctl::cli {
namespace {

constinit std::atomic<int> interrupts = 0;

// One request often arrives twice: `timeout`, for one, signals the process and then its group.
void CountInterrupt(int /*signal*/) {
  constexpr int64_t kSameRequestNs = 300'000'000;
  static constinit std::atomic<int64_t> last_ns = -kSameRequestNs;
  const int64_t now_ns = MonotonicNs();
  int64_t before_ns = last_ns;
  if (now_ns - before_ns >= kSameRequestNs && last_ns.compare_exchange_strong(before_ns, now_ns))
    ++interrupts;
}

}  // namespace

InterruptsCounted::InterruptsCounted() {
  struct sigaction action{};
  action.sa_handler = CountInterrupt;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < std::size(kSignals); ++i) {
    sigaction(kSignals[i], nullptr, &before_[i]);
    if (kSignals[i] != SIGHUP || before_[i].sa_handler != SIG_IGN) {
      sigaction(kSignals[i], &action, nullptr);
    }
  }
}

InterruptsCounted::~InterruptsCounted() {
  for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &before_[i], nullptr);
}

const std::atomic<int>& InterruptsCounted::count() { return interrupts; }

}  // namespace profctl::cli
