// Maps a worker's clock onto the coordinator's, from timed round trips, with a bound on the error.
//
// A ping proves that the worker's reading was taken between two coordinator times. Each round of
// pings gives one knot, at the middle of what its pings allow, and the mapping is a straight line
// from knot to knot. docs/concepts/clocks.md explains the bound. Immutable, so thread-safe.

#ifndef PROFCTL_TRACE_CLOCK_CLOCK_MODEL_H_
#define PROFCTL_TRACE_CLOCK_CLOCK_MODEL_H_

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace profctl::trace {

// The bound holds while the two clocks' rates differ by at most kDriftLimit, and that difference
// changes by at most kWanderLimit between two knots.
inline constexpr double kDriftLimit = 500e-6;
inline constexpr double kWanderLimit = 10e-6;

struct Ping {
  int64_t sent_ns = 0;      // On the coordinator's clock.
  int64_t received_ns = 0;  // On the coordinator's clock.
  int64_t worker_ns = 0;
};

class ClockModel {
 public:
  // The mapping over [from_ns, to_ns) of the worker's clock.
  struct Piece {
    int64_t from_ns = std::numeric_limits<int64_t>::min();
    int64_t to_ns = std::numeric_limits<int64_t>::max();
    int64_t base_ns = 0;
    int64_t offset_ns = 0;  // At base_ns.
    // The drift, in fixed point: converting to double and back is a fifth of what decoding costs.
    int64_t whole_drift = 0;
    int64_t fraction_drift = 0;  // In units of 2^-64.

    void SetDrift(double drift);
    bool Covers(int64_t worker_ns) const { return worker_ns >= from_ns && worker_ns < to_ns; }
    int64_t OffsetAt(int64_t worker_ns) const {
      const int64_t since_ns = worker_ns - base_ns;
      const __int128_t rounded = (__int128_t{fraction_drift} * since_ns) + (__int128_t{1} << 63);
      return offset_ns + (whole_drift * since_ns) + static_cast<int64_t>(rounded >> 64);
    }
  };

  // With no pings, the worker's clock is taken as it is.
  ClockModel() = default;

  // Takes pings in any order, and ignores impossible ones.
  explicit ClockModel(std::span<const Ping> pings);

  bool measured() const { return !knots_.empty(); }

  // Corrected time is worker time minus this. It never runs backwards.
  int64_t OffsetAt(int64_t worker_ns) const { return PieceAt(worker_ns).OffsetAt(worker_ns); }
  int64_t Correct(int64_t worker_ns) const { return worker_ns - OffsetAt(worker_ns); }

  // Returns the linear piece around a time, which corrects many nearby times quickly.
  Piece PieceAt(int64_t worker_ns) const;

  // No corrected time in this range of the worker's clock is further than this from the truth.
  int64_t ErrorWithin(int64_t from_ns, int64_t to_ns) const;

  // How much faster the worker's clock runs, from the first knot to the last.
  double drift() const;

 private:
  struct Knot {
    int64_t worker_ns;
    int64_t offset_ns;
    double error_ns;
  };

  static Knot FitRound(std::span<const Ping> round);
  static double ErrorBetween(const Knot& left, const Knot& right, int64_t from_ns, int64_t to_ns);
  static double ErrorBeyond(const Knot& knot, int64_t worker_ns);
  void Add(const Knot& knot);

  void FitEarlyDrift();

  std::vector<Knot> knots_;  // Sorted, on both clocks.
  // Before the first knot: the drift that is assumed, and how far that may be from the truth.
  double early_drift_ = 0;
  double early_drift_error_ = kDriftLimit;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_CLOCK_CLOCK_MODEL_H_
