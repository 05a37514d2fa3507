#include "trace/steps/step_span.h"

#include <gtest/gtest.h>

#include <string>

#include "tests/support/capture_builder.h"

namespace profctl::trace {
namespace {

constexpr int64_t kLoopNs = 1000;
constexpr int64_t kLoops = 6;

// Each iteration is a `loop` with another inside, and then perhaps an all_reduce. Worker 1 begins
// two iterations late, and its spans are `lag_ns` behind.
CaptureReader OpenJob(bool with_collectives, int64_t lag_ns) {
  const std::string path = ::testing::TempDir() + "step_span.pctl";
  testing::CaptureBuilder builder(path);
  const int64_t end_ns = (kLoops + 2) * kLoopNs;
  for (uint32_t worker = 0; worker < 2; ++worker) {
    builder.AddWorker(static_cast<int32_t>(worker), 0, end_ns);
    builder.AddChunk(worker, end_ns, [&](ChunkEncoder& chunk) {
      chunk.StartSegment({.id = 1, .tid = 1}, 0, 0);
      for (int64_t i = int64_t{2} * worker; i < kLoops; ++i) {
        const int64_t ns = (i * kLoopNs) + (worker * lag_ns);
        std::string args;
        AppendArg(args, {kSequenceArg, i});
        chunk.Begin(chunk.Intern({Kind::kSpan, "loop"}), ns);
        chunk.AddArgs(Args(args));
        chunk.Begin(chunk.Intern({Kind::kSpan, "loop"}), ns);
        chunk.End(ns + 100);
        if (with_collectives) {
          chunk.Begin(chunk.Intern({Kind::kCollective, "all_reduce"}), ns + 200);
          chunk.AddArgs(Args(args));
          chunk.End(ns + 300);
        }
        chunk.End(ns + 900);
      }
    });
  }
  builder.Finish();
  return CaptureReader::Open(path).value();
}

// Returns how many steps there are, each of which must have its iteration's number.
int CountRightSteps(CaptureReader& reader, const Selection& selection = {}) {
  int count = 0;
  const auto visit = [&](const EventBatch& batch) {
    for (const Event& event : batch.events) {
      if (event.depth > 0) {
        EXPECT_NE(batch.names[event.name].kind, Kind::kStep);
        EXPECT_EQ(batch.names[event.parent].kind, Kind::kStep);
      } else if (batch.names[event.name].kind == Kind::kStep) {
        EXPECT_EQ(event.args.Find<int64_t>(kStepArg), event.args.Find<int64_t>(kSequenceArg));
        ++count;
      }
    }
    return absl::OkStatus();
  };
  EXPECT_EQ(reader.Read(selection, visit), absl::OkStatus());
  return count;
}

TEST(StepSpanTest, OutermostSpansAreStepsThatTheirTimesMatch) {
  CaptureReader reader = OpenJob(false, 50);
  ASSERT_EQ(TakeSpanForSteps("loop", reader), absl::OkStatus());
  EXPECT_EQ(CountRightSteps(reader), 10);
  EXPECT_EQ(CountRightSteps(reader, {.from_ns = (3 * kLoopNs) + 500}), 6);
}

TEST(StepSpanTest, CollectivesMatchStepsThatAreFarApartInTime) {
  CaptureReader reader = OpenJob(true, 1200);
  ASSERT_EQ(TakeSpanForSteps("l*p", reader), absl::OkStatus());
  EXPECT_EQ(CountRightSteps(reader), 10);
}

}  // namespace
}  // namespace profctl::trace
