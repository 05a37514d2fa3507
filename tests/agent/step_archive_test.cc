#include "agent/record/step_archive.h"

#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <thread>

namespace profctl::agent {
namespace {

constexpr int64_t kDayNs = int64_t{24} * 3600 * 1'000'000'000;

trace::StepSummary StepOf(int64_t number, int64_t ns) {
  trace::StepSummary step{.number = number, .start_ns = number * ns, .ns = ns};
  step.parts[0].ns = ns;
  return step;
}

TEST(StepArchive, ReachesBackADayWithNoGapInTwoMebibytes) {
  EXPECT_LE(sizeof(StepArchive), 2 << 20);
  for (const int64_t ns : {int64_t{50'000'000}, int64_t{700'000'000}, int64_t{100'000'000'000}}) {
    const auto archive = std::make_unique<StepArchive>();
    const int64_t steps = kDayNs / ns * 5 / 4;
    for (int64_t i = 0; i < steps; ++i) archive->Add(StepOf(i, ns), ns / 4);
    const trace::StepHistory history =
        trace::DecodeHistory(Encode(archive->History())).value_or(trace::StepHistory());
    ASSERT_FALSE(history.empty());
    EXPECT_LE(history.front().start_ns, (steps * ns) - kDayNs) << ns;
    int64_t next = history.front().number;
    for (const trace::StepRun& run : history) {
      ASSERT_EQ(run.number, next) << ns;
      ASSERT_EQ(run.own_ns, run.steps * ns * 3 / 4);
      next += run.steps;
    }
    EXPECT_EQ(next, steps);
    EXPECT_EQ(history.back().steps, 1);
  }
}

TEST(StepArchive, AReaderSeesOnlyWholeStepsWhileTheyAreOverwritten) {
  const auto archive = std::make_unique<StepArchive>();
  std::atomic<bool> done = false;
  std::thread writer([&] {
    for (int64_t i = 0; !done; ++i) archive->Add(StepOf(i, 1000), 0);
  });
  for (size_t seen = 0; seen < 20'000;) {
    const auto steps = archive->Latest(trace::kMaxStepSummaries, 0, INT64_MAX);
    for (const trace::StepSummary& step : steps) {
      EXPECT_EQ(step.start_ns, step.number * 1000);
      EXPECT_EQ(step.number - steps[0].number, &step - steps.data());
    }
    seen += steps.size() + 1;
  }
  done = true;
  writer.join();
}

TEST(StepSummaries, BytesThatAreCutOrChangedAreRefusedOrAddUp) {
  const std::string bytes =
      Encode(trace::StepSummaries{.parts = {{}}, .steps = {StepOf(1, 5000), StepOf(2, 5000)}});
  trace::StepSummaries read;
  ASSERT_TRUE(Decode(bytes, read));
  EXPECT_EQ(read.steps.size(), 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_FALSE(Decode(bytes.substr(0, i), read) && read.steps.size() == 2);
    std::string changed = bytes;
    changed[i] = '\xff';
    if (!Decode(changed, read)) continue;
    for (const trace::StepSummary& step : read.steps) EXPECT_EQ(step.parts[0].ns, step.ns);
  }
}

}  // namespace
}  // namespace profctl::agent
