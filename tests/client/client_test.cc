#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "base/shell_word.h"
#include "client/capture/common_steps.h"
#include "client/capture/common_window.h"
#include "client/cli/values.h"
#include "trace/chunk/chunk_encoder.h"

namespace profctl::client {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

// Step n lasts from 100n to 100n + 90, and its number starts again after `epoch` steps.
std::string Steps(int64_t first, int64_t last, int64_t epoch = 1000) {
  trace::ChunkEncoder encoder;
  encoder.StartSegment({1, 1, ""}, 0, 0);
  for (int64_t step = first; step <= last; ++step) {
    std::string args;
    trace::AppendArg(args, {trace::kStepArg, step % epoch});
    encoder.Begin(encoder.Intern({trace::Kind::kStep, trace::kStepName}), step * 100);
    encoder.AddArgs(trace::Args(args));
    encoder.End((step * 100) + 90);
  }
  return encoder.Seal(0, 0).bytes;
}

TEST(CommonSteps, AreTheFirstThatAreWholeEverywhere) {
  CommonSteps steps(2, 3);
  steps.Start(0, 0);
  steps.Start(1, 450);  // Inside step 4.
  steps.AddChunk(0, Steps(1, 20));
  steps.AddChunk(1, Steps(4, 6));
  EXPECT_EQ(steps.count(), 2U);
  steps.AddChunk(1, Steps(7, 9));
  EXPECT_TRUE(steps.complete());
  steps.Remove(1);
  EXPECT_EQ(steps.WindowOf(0).start_ns, 500);
  EXPECT_EQ(steps.WindowOf(1).end_ns, 790);
}

TEST(CommonSteps, SpanEpochsThoughWorkersStartInDifferentOnes) {
  CommonSteps steps(2, 12);
  steps.Start(0, 0);
  steps.Start(1, 0);
  steps.AddChunk(0, Steps(4, 30, /*epoch=*/5));
  steps.AddChunk(1, Steps(5, 30, /*epoch=*/5));
  ASSERT_TRUE(steps.complete());
  for (const size_t worker : {0, 1}) {
    EXPECT_EQ(steps.WindowOf(worker).start_ns, 500);
    EXPECT_EQ(steps.WindowOf(worker).end_ns, 1690);
  }
}

TEST(CommonSteps, GoOnWithoutAWorkerThatFailed) {
  CommonSteps steps(3, 4);
  for (size_t worker = 0; worker < 3; ++worker) steps.Start(worker, 0);
  steps.AddChunk(0, Steps(1, 9));
  steps.AddChunk(1, Steps(1, 3));
  steps.AddChunk(2, Steps(2, 9));
  steps.Remove(1);
  EXPECT_TRUE(steps.complete());
  EXPECT_EQ(steps.WindowOf(0).end_ns, 590);
  EXPECT_EQ(steps.WindowOf(1).start_ns, 200);
  EXPECT_EQ(steps.WindowOf(1).end_ns, std::nullopt);
}

TEST(CommonWindow, WaitsWhileWorkersKeepBeginningButNotForEver) {
  constexpr int64_t kSecond = 1'000'000'000;
  CommonWindow window(0, kSecond, 100);
  for (int64_t ns = 0; ns < 60 * kSecond; ns += 2 * kSecond) {
    EXPECT_EQ(window.CanWait(ns), ns < 30 * kSecond);
    window.Join(ns);
    window.RenewPatience(ns);
  }
  EXPECT_EQ(window.end_ns(), 31 * kSecond);
  EXPECT_EQ(window.latest_end_ns(), 31 * kSecond);
}

TEST(Values, Durations) {
  for (const auto& [text, ms] :
       std::initializer_list<std::pair<const char*, int64_t>>{{"5", 5000},
                                                              {"0.5", 500},
                                                              {" 500ms ", 500},
                                                              {"2m", 120'000},
                                                              {"1m30s", 90'000},
                                                              {"24h", 86'400'000}}) {
    EXPECT_EQ(cli::ParseDurationNs("--duration", text).value_or(-1), ms * 1'000'000) << text;
  }
  for (const char* text : {"1e-12", "-0.1s", "25h", "5 parsecs", "0,5"}) {
    EXPECT_FALSE(cli::ParseDurationNs("--duration", text).ok()) << text;
  }
}

TEST(Values, Ranks) {
  EXPECT_THAT(cli::ParseRanks("0, 2-3,").value(), ElementsAre(Pair(0, 0), Pair(2, 3)));
  for (const char* text : {"", "-1", "3-2", "1-", "a"})
    EXPECT_FALSE(cli::ParseRanks(text).ok()) << text;
}

TEST(Values, ShellWords) {
  EXPECT_EQ(ShellWord("a/b-1.pctl"), "a/b-1.pctl");
  EXPECT_EQ(ShellWord("-o"), "./-o");
  EXPECT_EQ(ShellWord("it's $(x)"), R"sh('it'\''s $(x)')sh");
  EXPECT_EQ(ShellWord("a\n"), R"($'a\x0a')");
}

}  // namespace

}  // namespace profctl::client
