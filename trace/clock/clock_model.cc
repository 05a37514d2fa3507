#include "trace/clock/clock_model.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "trace/model/limits.h"

namespace profctl::trace {
namespace {

// Pings this close together make one round. Closer knots would turn noise into drift.
constexpr int64_t kRoundNs = 150'000'000;

double Distance(int64_t a, int64_t b) {
  return std::abs(static_cast<double>(a) - static_cast<double>(b));
}

bool IsPossible(const Ping& ping) {
  return IsValidTime(ping.sent_ns) && IsValidTime(ping.received_ns) &&
         IsValidTime(ping.worker_ns) && ping.sent_ns <= ping.received_ns;
}

}  // namespace

ClockModel::ClockModel(std::span<const Ping> pings) {
  std::vector<Ping> sorted(pings.begin(), pings.end());
  std::ranges::sort(sorted, {}, &Ping::sent_ns);
  std::vector<Ping> round;
  for (const Ping& ping : sorted) {
    if (!IsPossible(ping)) continue;
    if (!round.empty() && Distance(ping.sent_ns, round.front().sent_ns) > kRoundNs) {
      Add(FitRound(round));
      round.clear();
    }
    round.push_back(ping);
  }
  if (!round.empty()) Add(FitRound(round));
  // A last knot is worth keeping only if it is more exact than extrapolating from the one before.
  while (knots_.size() >= 2 &&
         ErrorBeyond(knots_.end()[-2], knots_.back().worker_ns) < knots_.back().error_ns) {
    knots_.pop_back();
  }
  FitEarlyDrift();
}

// A snapshot's window lies before every ping.
void ClockModel::FitEarlyDrift() {
  if (knots_.size() < 2) return;
  const double length = Distance(knots_[0].worker_ns, knots_[1].worker_ns);
  const double drift = static_cast<double>(knots_[1].offset_ns - knots_[0].offset_ns) / length;
  const double error = ((knots_[0].error_ns + knots_[1].error_ns) / length) + kWanderLimit;
  if (error >= kDriftLimit || std::abs(drift) > kDriftLimit + error) return;
  early_drift_ = drift;
  early_drift_error_ = error;
}

ClockModel::Knot ClockModel::FitRound(std::span<const Ping> round) {
  const Ping& fastest = *std::ranges::min_element(
      round, {}, [](const Ping& ping) { return ping.received_ns - ping.sent_ns; });
  // The quickest way out and the quickest way back may belong to different pings.
  int64_t low = fastest.worker_ns - fastest.received_ns;
  int64_t high = fastest.worker_ns - fastest.sent_ns;
  for (const Ping& ping : round) {
    const auto slack =
        static_cast<int64_t>(std::ceil(kDriftLimit * Distance(ping.worker_ns, fastest.worker_ns)));
    const int64_t new_low = std::max(low, ping.worker_ns - ping.received_ns - slack);
    const int64_t new_high = std::min(high, ping.worker_ns - ping.sent_ns + slack);
    if (new_low > new_high) continue;  // A clock jumped inside the round.
    low = new_low;
    high = new_high;
  }
  return {fastest.worker_ns, low + ((high - low) / 2), Distance(low, high) / 2};
}

void ClockModel::Add(const Knot& knot) {
  if (!knots_.empty()) {
    const Knot& last = knots_.back();
    const bool rises = knot.worker_ns > last.worker_ns &&
                       knot.worker_ns - knot.offset_ns > last.worker_ns - last.offset_ns;
    if (!rises) return;
  }
  // Drop each knot that is less exact than interpolating between its neighbours. That happens to a
  // round whose pings all had to queue.
  while (!knots_.empty()) {
    const Knot& last = knots_.back();
    const double without =
        knots_.size() == 1 ? ErrorBeyond(knot, last.worker_ns)
                           : ErrorBetween(knots_.end()[-2], knot, last.worker_ns, last.worker_ns);
    if (without >= last.error_ns) break;
    knots_.pop_back();
  }
  knots_.push_back(knot);
}

double ClockModel::ErrorBeyond(const Knot& knot, int64_t worker_ns) {
  return knot.error_ns + (kDriftLimit * Distance(worker_ns, knot.worker_ns));
}

double ClockModel::ErrorBetween(const Knot& left, const Knot& right, int64_t from_ns,
                                int64_t to_ns) {
  const double length = Distance(left.worker_ns, right.worker_ns);
  const auto from_knots = [&](int64_t ns) {
    return std::lerp(left.error_ns, right.error_ns, Distance(ns, left.worker_ns) / length);
  };
  const double to_nearest_knot =
      std::min({Distance(to_ns, left.worker_ns), Distance(from_ns, right.worker_ns), length / 2});
  double error =
      std::max(from_knots(from_ns), from_knots(to_ns)) + (kWanderLimit * to_nearest_knot);
  // More change than drift explains is a jump, which may have come at any moment in between.
  const double change = Distance(left.offset_ns, right.offset_ns);
  if (change > (kDriftLimit * length) + left.error_ns + right.error_ns) error += change;
  return error;
}

void ClockModel::Piece::SetDrift(double drift) {
  const double whole = std::round(drift);
  whole_drift = static_cast<int64_t>(whole);
  fraction_drift = static_cast<int64_t>(std::min((drift - whole) * 0x1p64, 0x1p63 - 1024));
}

ClockModel::Piece ClockModel::PieceAt(int64_t worker_ns) const {
  Piece piece;
  if (knots_.empty()) return piece;
  const auto right = std::ranges::upper_bound(knots_, worker_ns, {}, &Knot::worker_ns);
  const Knot& base = right == knots_.begin() ? *right : *std::prev(right);
  piece.base_ns = base.worker_ns;
  piece.offset_ns = base.offset_ns;
  if (right != knots_.begin()) piece.from_ns = base.worker_ns;
  if (right == knots_.begin()) piece.SetDrift(early_drift_);
  if (right != knots_.end()) piece.to_ns = right->worker_ns;
  if (right != knots_.begin() && right != knots_.end()) {
    piece.SetDrift(static_cast<double>(right->offset_ns - base.offset_ns) /
                   static_cast<double>(right->worker_ns - base.worker_ns));
  }
  return piece;
}

int64_t ClockModel::ErrorWithin(int64_t from_ns, int64_t to_ns) const {
  if (knots_.empty()) return 0;
  double error = 0;
  if (const Knot& first = knots_.front(); from_ns <= first.worker_ns) {
    error = first.error_ns + (early_drift_error_ * Distance(from_ns, first.worker_ns));
  }
  if (to_ns >= knots_.back().worker_ns) error = std::max(error, ErrorBeyond(knots_.back(), to_ns));
  for (size_t i = 1; i < knots_.size(); ++i) {
    const int64_t from = std::max(from_ns, knots_[i - 1].worker_ns);
    const int64_t to = std::min(to_ns, knots_[i].worker_ns);
    if (from <= to) error = std::max(error, ErrorBetween(knots_[i - 1], knots_[i], from, to));
  }
  constexpr double kRoundingNs = 2;
  return static_cast<int64_t>(std::min(error + kRoundingNs, static_cast<double>(kMaxTimeNs)));
}

double ClockModel::drift() const {
  if (knots_.size() < 2) return 0;
  return static_cast<double>(knots_.back().offset_ns - knots_.front().offset_ns) /
         static_cast<double>(knots_.back().worker_ns - knots_.front().worker_ns);
}

}  // namespace profctl::trace
