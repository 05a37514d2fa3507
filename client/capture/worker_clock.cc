#include "client/capture/worker_clock.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <utility>

#include "base/system_clock.h"
#include "trace/file/messages.h"

namespace profctl::client {
namespace {

// A round ends after this long, once it has kMinRoundPings.
constexpr int64_t kRoundNs = 60'000'000;
// A clock may jump, as when its machine is migrated. Times further off than this would stretch the
// timeline for every worker.
constexpr double kMaxJumpNs = 60e9;

}  // namespace

bool WorkerClock::AddPing(const trace::Ping& ping, size_t wanted) {
  if (!first_ping_) first_ping_ = ping;
  round_.push_back(ping);
  const bool has_time = ping.received_ns - round_.front().received_ns < kRoundNs;
  return round_.size() < (has_time ? wanted : kMinRoundPings);
}

void WorkerClock::Calibrate() {
  offset_ns_ = trace::ClockModel(round_).OffsetAt(round_.back().worker_ns);
  round_trip_ns_ = trace::kMaxTimeNs;
  for (const trace::Ping& ping : round_) {
    round_trip_ns_ = std::min(round_trip_ns_, ping.received_ns - ping.sent_ns);
  }
  first_round_ = round_;
}

std::vector<trace::Ping> WorkerClock::TakeRound() { return std::exchange(round_, {}); }

bool WorkerClock::CouldShow(int64_t worker_ns, int64_t from_ns) const {
  if (!trace::IsValidTime(worker_ns)) return false;
  if (!first_ping_) return true;
  const auto shown = static_cast<double>(worker_ns - first_ping_->worker_ns);
  const auto least = static_cast<double>(from_ns - first_ping_->received_ns);
  const auto most = static_cast<double>(MonotonicNs() - first_ping_->sent_ns);
  const auto slack = [](double ns) { return kMaxJumpNs + (trace::kDriftLimit * std::abs(ns)); };
  return shown >= least - slack(least) && shown <= most + slack(most);
}

const std::string& LocalClockId() {
  static const std::string kId = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::stringstream offsets;
    offsets << std::ifstream("/proc/self/timens_offsets").rdbuf();
    return boot.empty() ? boot : boot + offsets.str();
  }();
  return kId;
}

}  // namespace profctl::client
