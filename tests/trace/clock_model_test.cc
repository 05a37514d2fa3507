#include "trace/clock/clock_model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>
#include <vector>

namespace profctl::trace {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

// Gives the worker's time for the coordinator's.
using WorkerClock = std::function<int64_t(int64_t)>;

WorkerClock Skewed(int64_t offset_ns, double ppm) {
  return [=](int64_t ns) {
    return ns + offset_ns + std::llround(static_cast<double>(ns) * ppm / 1e6);
  };
}

struct Network {
  int64_t out_ns = 50'000;
  int64_t back_ns = 50'000;
  double mean_queueing_ns = 30'000;
};

void AddRound(std::vector<Ping>& pings, int64_t ns, const WorkerClock& clock,
              const Network& network) {
  std::mt19937_64 random(ns);
  std::exponential_distribution<double> queueing(1 / network.mean_queueing_ns);
  for (int i = 0; i < 32; ++i) {
    const int64_t arrived_ns = ns + network.out_ns + std::llround(queueing(random));
    const int64_t received_ns = arrived_ns + network.back_ns + std::llround(queueing(random));
    pings.push_back({ns, received_ns, clock(arrived_ns)});
    ns = received_ns;
  }
}

std::vector<Ping> EverySecond(int seconds, const WorkerClock& clock, const Network& network = {}) {
  std::vector<Ping> pings;
  for (int i = 0; i <= seconds; ++i) AddRound(pings, i * kSecond, clock, network);
  return pings;
}

// Also checks that the error is within the bound, and that corrected time never runs backwards.
int64_t TrueError(const ClockModel& model, const WorkerClock& clock, int64_t from_ns,
                  int64_t to_ns) {
  int64_t worst = 0;
  int64_t before = model.Correct(clock(from_ns));
  for (int64_t ns = from_ns; ns <= to_ns; ns += (to_ns - from_ns) / 5000) {
    const int64_t corrected = model.Correct(clock(ns));
    worst = std::max(worst, std::abs(corrected - ns));
    EXPECT_GE(corrected, std::exchange(before, corrected));
  }
  EXPECT_LE(worst, model.ErrorWithin(clock(from_ns), clock(to_ns)));
  return worst;
}

TEST(ClockModel, FollowsOffsetAndDrift) {
  for (const int64_t offset_ns : {-10 * kSecond, 10 * kSecond}) {
    for (const double ppm : {-200.0, 0.0, 200.0}) {
      const WorkerClock clock = Skewed(offset_ns, ppm);
      const ClockModel model(EverySecond(10, clock));
      EXPECT_LT(TrueError(model, clock, 0, 10 * kSecond), 10'000);
      EXPECT_LT(model.ErrorWithin(clock(0), clock(10 * kSecond)), 70'000);
      EXPECT_NEAR(model.drift() * 1e6, ppm, 2);
      EXPECT_NEAR(model.OffsetAt(clock(0)), offset_ns, 10'000);
    }
  }
}

TEST(ClockModel, TheBoundCoversADelayThatIsAllOnOneSide) {
  const WorkerClock clock = Skewed(kSecond, 200);
  const ClockModel model(EverySecond(5, clock, {.out_ns = 20'000'000, .back_ns = 0}));
  EXPECT_GT(TrueError(model, clock, 0, 5 * kSecond), 9'000'000);
}

TEST(ClockModel, TheBoundGrowsPastTheLastPing) {
  const WorkerClock clock = Skewed(0, -500);
  const ClockModel model(EverySecond(1, clock));
  EXPECT_GT(TrueError(model, clock, 0, 61 * kSecond), 29'000'000);
}

TEST(ClockModel, ARoundWhosePingsAllQueuedIsPassedOver) {
  const WorkerClock clock = Skewed(-kSecond, 100);
  for (int slow = 0; slow < 3; ++slow) {
    std::vector<Ping> pings;
    for (int i = 0; i < 3; ++i) {
      AddRound(pings, i * kSecond, clock, {.back_ns = i == slow ? 4'000'000 : 50'000});
    }
    const ClockModel model(pings);
    EXPECT_LT(TrueError(model, clock, 0, 2 * kSecond), slow == 1 ? 10'000 : 120'000);
  }
}

TEST(ClockModel, FollowsADriftThatChangesOverAnHour) {
  const WorkerClock clock = [](int64_t ns) {
    return ns + std::llround(5e6 * std::sin(static_cast<double>(ns) / 300e9));
  };
  EXPECT_LT(TrueError(ClockModel(EverySecond(3600, clock)), clock, 0, 3600 * kSecond), 15'000);
}

TEST(ClockModel, TheBoundCoversAClockThatPaused) {
  const WorkerClock clock = [](int64_t ns) {
    return ns - std::clamp<int64_t>(ns - (kSecond * 3 / 2), 0, kSecond / 10);
  };
  EXPECT_GT(TrueError(ClockModel(EverySecond(4, clock)), clock, 0, 4 * kSecond), 10'000'000);
}

TEST(ClockModel, IgnoresImpossiblePings) {
  const ClockModel model({{{100, 50, 7}, {0, 10, INT64_MAX}, {0, 10, 1005}}});
  EXPECT_EQ(model.OffsetAt(0), 1000);
  EXPECT_EQ(ClockModel().Correct(123), 123);
}

TEST(ClockModel, TwoRoundsBoundThePastByTheDriftBetweenThem) {
  constexpr int64_t kSecondNs = 1'000'000'000;
  const auto worker_ns = [](int64_t ns) { return ns + (7 * kSecondNs) + (ns / 5000); };  // 200 ppm
  const auto ping = [&](int64_t ns) { return Ping{ns - 15'000, ns + 5'000, worker_ns(ns)}; };
  const int64_t then_ns = worker_ns(90 * kSecondNs);
  const ClockModel one(std::vector{ping(100 * kSecondNs)});
  const ClockModel two(std::vector{ping(100 * kSecondNs), ping(101 * kSecondNs)});
  for (const ClockModel& model : {one, two}) {
    EXPECT_LE(std::abs(model.Correct(then_ns) - (90 * kSecondNs)),
              model.ErrorWithin(then_ns, then_ns));
  }
  EXPECT_GT(one.ErrorWithin(then_ns, then_ns), 5'000'000);
  EXPECT_LT(two.ErrorWithin(then_ns, then_ns), 320'000);
}

}  // namespace

}  // namespace profctl::trace
