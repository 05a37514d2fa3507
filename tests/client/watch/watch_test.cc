#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "client/watch/layout.h"
#include "client/watch/triggers.h"

namespace profctl::client::watch {
namespace {

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kSecond = 1000 * kMs;

// A job whose ranks all take the same steps, on a clock that only the test moves.
class Job {
 public:
  explicit Job(const TriggerOptions& options, int ranks = 2) : ranks(ranks) {
    triggers.emplace(options, now_ns);
    for (int rank = 0; rank < ranks; ++rank) {
      this->ranks[rank] = {.info = {.rank = rank}, .instance_id = uint64_t{1} + rank};
    }
  }

  // Each ends the running step after so long, and enters the next.
  void Step(int64_t ns, int count = 1) {
    for (int i = 0; i < count; ++i) {
      now_ns = std::max(now_ns, entered_ns + ns);
      entered_ns = now_ns;
      times.push_back(ns);
    }
  }

  void Restart() {
    for (Reading& rank : ranks) rank.instance_id += 100;
    times.clear();
    entered_ns = now_ns;
  }

  std::optional<Alarm> Poll(int64_t wait_ns = 1, bool last_chance = false) {
    now_ns += wait_ns;
    std::vector<const Reading*> readings;
    for (Reading& rank : ranks) {
      readings.push_back(&rank);
      if (!rank.answering()) {
        rank.silent_ns += wait_ns;
        continue;
      }
      rank.asked_ns = rank.heard_ns = now_ns;
      rank.info.steps_entered = times.size() + 1;
      rank.info.step = {.number = std::ssize(times), .age_ns = now_ns - entered_ns, .inside = true};
      rank.info.recent_step_ns.assign(times.end() - std::min<size_t>(times.size(), kMaxRecentSteps),
                                      times.end());
    }
    std::optional<Alarm> alarm = triggers->Check(readings, now_ns, last_chance);
    if (alarm) triggers->Acknowledge(*alarm, now_ns);
    return alarm;
  }

  void WarmUp(int64_t step_ns = 100 * kMs) {
    Step(step_ns, 10);
    ASSERT_FALSE(Poll());
  }

  int64_t now_ns = 1000 * kSecond;
  int64_t entered_ns = now_ns;
  std::vector<int64_t> times;
  std::vector<Reading> ranks;
  std::optional<Triggers> triggers;
};

TEST(SlowStep, BetweenPollsRaisesOneAlarm) {
  Job job({.slow_factor = 2});
  job.WarmUp();
  job.Step(199 * kMs);
  const int64_t began_ns = job.entered_ns;
  EXPECT_FALSE(job.Poll());
  job.Step(200 * kMs);
  job.Step(100 * kMs, 500);
  const std::optional<Alarm> alarm = job.Poll();
  ASSERT_TRUE(alarm);
  EXPECT_EQ(alarm->reason, "step 11 took 200 ms on rank 1, where 100 ms is usual");
  EXPECT_EQ(alarm->since_ns, began_ns);
  EXPECT_FALSE(job.Poll());
  job.Step(300 * kMs);
  EXPECT_TRUE(job.Poll());
}

TEST(SlowStep, IsGivenTimeToEnd) {
  Job job({.slow_factor = 2});
  job.WarmUp();
  EXPECT_FALSE(job.Poll(500 * kMs));
  job.Step(900 * kMs);
  const std::optional<Alarm> alarm = job.Poll();
  ASSERT_TRUE(alarm);
  EXPECT_FALSE(alarm->ongoing);
  EXPECT_FALSE(job.Poll(500 * kMs));
  EXPECT_TRUE(job.Poll(1, /*last_chance=*/true));
}

TEST(SlowStep, ThatGoesOnRaisesOneAlarm) {
  Job job({.slow_ns = 500 * kMs});
  job.WarmUp();
  EXPECT_FALSE(job.Poll(600 * kMs));
  const std::optional<Alarm> alarm = job.Poll(kStepGraceNs);
  ASSERT_TRUE(alarm);
  EXPECT_EQ(alarm->reason, "step 10 has run for 2.60 s on rank 1, where 100 ms is usual");
  EXPECT_FALSE(job.Poll(60 * kSecond));
  job.Step(90 * kSecond);
  EXPECT_FALSE(job.Poll());
}

TEST(SlowStep, IsNotJitter) {
  Job job({.slow_factor = 2});
  job.WarmUp(kMs);
  job.Step(15 * kMs);
  EXPECT_FALSE(job.Poll());
  job.Step(21 * kMs);
  EXPECT_TRUE(job.Poll());
}

TEST(SlowStep, BeforeTheWatchDoesNotCount) {
  Job job({.slow_factor = 2});
  job.Step(100 * kMs, 10);
  job.Step(kSecond);
  job.triggers.emplace(TriggerOptions{.slow_factor = 2}, job.now_ns);
  EXPECT_FALSE(job.Poll());
  job.Step(kSecond);
  EXPECT_TRUE(job.Poll());
}

TEST(SlowStep, IsNotOneOfTheFirstAfterARestart) {
  for (const TriggerOptions options : {TriggerOptions{2}, {.slow_ns = 500 * kMs}}) {
    Job job(options);
    job.WarmUp();
    job.Restart();
    EXPECT_FALSE(job.Poll(10 * kSecond));
    job.Step(20 * kSecond, 2);
    job.WarmUp();
    job.Step(kSecond);
    EXPECT_TRUE(job.Poll());
  }
}

TEST(SlowStep, StepsThatWentUnseenAreCounted) {
  Job job({.slow_factor = 2}, 1);
  job.WarmUp(kMs);
  job.Step(kMs, kMaxRecentSteps + 6);
  EXPECT_FALSE(job.Poll());
  EXPECT_EQ(job.triggers->missed_steps(), 6);
}

TEST(SlowStep, AbsurdAnswersOverflowNothing) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  Triggers triggers({.slow_factor = 1e300, .stall_ns = kSecond}, 1);
  Reading reading{.info = {.step = {{.number = -kMost, .age_ns = -kMost, .inside = true}},
                           .steps_entered = ~uint64_t{0}},
                  .asked_ns = 2,
                  .heard_ns = 3};
  reading.info.recent_step_ns.assign(100'000, kMost);
  EXPECT_FALSE(triggers.Check(std::vector<const Reading*>{&reading}, 4));
}

TEST(Stall, RaisesOneAlarmUntilTheJobMoves) {
  Job job({.stall_ns = 30 * kSecond});
  job.WarmUp();
  EXPECT_FALSE(job.Poll(29 * kSecond));
  const std::optional<Alarm> alarm = job.Poll(kSecond);
  ASSERT_TRUE(alarm);
  EXPECT_EQ(alarm->reason, "rank 0 has not advanced for 30.0 s");
  EXPECT_EQ(alarm->since_ns, job.entered_ns);
  job.ranks[1].info.status = trace::WorkerStatus::kUnreachable;
  EXPECT_FALSE(job.Poll(100 * kSecond));
  job.Step(200 * kSecond);
  EXPECT_FALSE(job.Poll());
  EXPECT_TRUE(job.Poll(30 * kSecond));
}

TEST(Stall, IsNotALongStepWhoseCollectivesAdvance) {
  Job job({.stall_ns = 30 * kSecond}, 1);
  job.ranks[0].info.collectives = {{.age_ns = 40 * kSecond, .exit_age_ns = kSecond}};
  EXPECT_FALSE(job.Poll(60 * kSecond));
}

TEST(Stall, OfAWorkerThatFellSilent) {
  Job job({.stall_ns = 30 * kSecond});
  job.WarmUp();
  job.ranks[1].info.status = trace::WorkerStatus::kTimeout;
  job.Step(kSecond, 30);
  job.entered_ns += 30 * kSecond;
  EXPECT_EQ(job.Poll(30 * kSecond).value_or(Alarm()).reason, "rank 1 has not answered for 30.0 s");
}

TEST(Stall, IsNotAWorkerThatNeverAdvanced) {
  Triggers triggers({.stall_ns = kSecond}, 1);
  const Reading launcher{.asked_ns = 2, .heard_ns = 3, .silent_ns = 60 * kSecond};
  EXPECT_FALSE(triggers.Check(std::vector<const Reading*>{&launcher}, 100 * kSecond));
}

TEST(Layout, PutsTheSilentAndTheSlowestFirstWhereNotAllFit) {
  std::vector<Reading> ranks(1024);
  std::vector<const Reading*> readings;
  for (int rank = 0; rank < 1024; ++rank) {
    ranks[rank].info = {.address = "h", .rank = rank, .recent_step_ns = {kMs}};
    readings.push_back(&ranks[rank]);
  }
  ranks[700].info.status = trace::WorkerStatus::kTimeout;
  ranks[700].silent_ns = 4 * kSecond;
  ranks[900].info.step = {.number = 7, .age_ns = kSecond, .inside = true};
  ranks[900].info.address = "\x1b[2J";
  EXPECT_EQ(ProgressTable(readings, 4),
            "rank  worker   step  step time  usual  position\n"
            " 700  h           -    1.00 ms      -  timeout: silent for 4.00 s\n"
            " 900  \\x1b[2J     7    1.00 ms      -  in step 7 for 1.00 s\n"
            "and 1,022 more\n");
  for (const size_t lines : {0, 1, 2, 1024, 1025}) {
    EXPECT_EQ(std::ranges::count(ProgressTable(readings, lines), '\n'), lines);
  }
}

TEST(Layout, CutsLinesBetweenCharacters) { EXPECT_EQ(CutLines("aµµ\nb\n", 2), "aµ\nb\n"); }

}  // namespace
}  // namespace profctl::client::watch
