#include "client/capture/common_window.h"

#include <algorithm>

namespace profctl::client {
namespace {

// A worker is late if it misses a tenth of the window, within these bounds.
constexpr int64_t kMinLateNs = 150'000'000;
constexpr int64_t kMaxLateNs = 1'000'000'000;

}  // namespace

CommonWindow::CommonWindow(int64_t planned_ns, int64_t duration_ns, size_t workers)
    : duration_ns_(duration_ns),
      latest_start_ns_(planned_ns + (workers > kFewWorkers ? kMaxDelayNs : kMaxDelayOfFewNs)),
      wait_until_ns_(planned_ns + kPatienceNs),
      start_ns_(planned_ns) {}

void CommonWindow::Join(int64_t began_ns) {
  if (!closed_ && began_ns > start_ns_ + tolerance_ns() && began_ns <= latest_start_ns_) {
    start_ns_ = began_ns;
  }
}

void CommonWindow::RenewPatience(int64_t now_ns) {
  wait_until_ns_ = std::clamp(now_ns + kPatienceNs, wait_until_ns_, latest_start_ns_);
}

int64_t CommonWindow::tolerance_ns() const {
  return std::clamp(duration_ns_ / 10, kMinLateNs, kMaxLateNs);
}

}  // namespace profctl::client
