// What the summary says of a snapshot.

#include <gtest/gtest.h>

#include <csignal>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <numeric>
#include <string>

#include "analysis/summary/summary.h"
#include "analysis/summary/summary_json.h"
#include "analysis/summary/summary_text.h"
#include "tests/support/capture_builder.h"
#include "trace/model/args.h"

namespace profctl::analysis {
namespace {

using testing::CaptureBuilder;
using trace::Kind;

constexpr int64_t kUs = 1000;
constexpr int64_t kMs = 1000 * kUs;
constexpr int64_t kStepNs = 4 * kMs;
constexpr int64_t kStallNs = 200 * kMs;
constexpr int kRanks = 3;

void Begin(trace::ChunkEncoder& chunk, trace::Name name, int64_t ns,
           std::initializer_list<trace::Arg> args = {}) {
  chunk.Begin(chunk.Intern(name), ns);
  std::string bytes;
  for (const trace::Arg& arg : args) trace::AppendArg(bytes, arg);
  chunk.AddArgs(trace::Args(bytes));
}

class SnapshotTest : public ::testing::Test {
 protected:
  // Now and then a rank is a little late, and rank 1 stalls in one step.
  void Summarise(const CaptureBuilder::Snapshot& snapshot, int64_t steps, int64_t stalled = -1) {
    constexpr int64_t kStepsInChunk = 500;
    const std::string path = ::testing::TempDir() + "snapshot.pctl";
    const auto start_of = [=](int64_t step) {
      return kUs + (step * kStepNs) + (stalled >= 0 && step > stalled ? kStallNs : 0);
    };
    CaptureBuilder builder(path, snapshot);
    for (int rank = 0; rank < kRanks; ++rank) {
      builder.AddWorker(rank, 0, start_of(steps));
      for (int64_t first = 0; first < steps; first += kStepsInChunk) {
        const int64_t end = std::min(first + kStepsInChunk, steps);
        builder.AddChunk(rank, start_of(end) - kUs, [&](trace::ChunkEncoder& chunk) {
          chunk.StartSegment({1, 41, "main"}, start_of(first), 0);
          for (int64_t step = first; step < end; ++step) {
            int64_t loaded_ns = start_of(step) + (step % 16 == rank ? 2 * kMs : kMs);
            if (rank == 1 && step == stalled) loaded_ns += kStallNs;
            Begin(chunk, {Kind::kStep, trace::kStepName}, start_of(step),
                  {{trace::kStepArg, step}});
            Begin(chunk, {Kind::kSpan, "decode"}, start_of(step));
            chunk.End(loaded_ns);
            Begin(chunk, {Kind::kCollective, "all_reduce"}, loaded_ns,
                  {{trace::kSequenceArg, step}});
            chunk.End(start_of(step + 1) - (2 * kUs));
            chunk.End(start_of(step + 1) - (2 * kUs));
          }
        });
      }
    }
    builder.Finish();
    trace::CaptureReader reader = trace::CaptureReader::Open(path).value();
    summary = Summarize(reader).value();
    text = SummaryText(summary, 15);
    json = nlohmann::json::parse(SummaryJson(summary, path));
  }

  bool Says(std::string_view words) const { return text.find(words) != std::string::npos; }

  Summary summary;
  std::string text;
  nlohmann::json json;
};

TEST_F(SnapshotTest, StepsBeforeTheWholePartAreLeftOut) {
  Summarise({.whole_from_ns = (30 * kStepNs) - kMs}, 100);
  ASSERT_EQ(summary.verdict.step_numbers.size(), 70);
  EXPECT_EQ(summary.verdict.step_numbers[0], 30);
  EXPECT_EQ(std::reduce(summary.per_step.batch_steps.begin(), summary.per_step.batch_steps.end()),
            70 * kRanks);
  EXPECT_EQ(json["workers"][0]["steps"], 70);
  EXPECT_TRUE(Says("looks back  in part") && Says("281 ms   400 ms")) << text;
  EXPECT_TRUE(Says("overwritten events on ranks 0, 1 and 2")) << text;
  EXPECT_EQ(json["complete"], true);
}

TEST_F(SnapshotTest, OneStallIsFoundAmongNoiseThoughItCostsLittle) {
  Summarise({.round_trip_ns = 800 * kUs}, 10'000, /*stalled=*/7003);
  EXPECT_GE(summary.info.workers[0].clock.error_ns, 400 * kUs);
  const auto& findings = summary.verdict.findings;
  const auto stall = std::ranges::find(findings, FindingKind::kStall, &Finding::kind);
  ASSERT_NE(stall, findings.end()) << text;
  EXPECT_EQ(stall->workers, std::vector<size_t>{1});
  EXPECT_EQ(stall->where, "decode");
  EXPECT_EQ(summary.verdict.step_numbers[stall->worst_step], 7003);
}

TEST_F(SnapshotTest, NeitherAnEmptyRingNorNoRingIsALoss) {
  Summarise({}, 0);
  EXPECT_TRUE(Says("Complete snapshot") && !Says("recorder is off")) << text;
  Summarise({.flight_recorder = false}, 0);
  EXPECT_TRUE(Says("Complete snapshot") && Says("recorder is off on ranks 0, 1 and 2")) << text;
}

TEST_F(SnapshotTest, DumpsNameTheirSignalAndHowTheirClocksAreAligned) {
  Summarise({.signal = SIGSEGV, .aligned_by = trace::AlignedBy::kWallClock}, 20);
  EXPECT_TRUE(Says("SIGSEGV") && Says("unknown\n") && Says("only the wall clock")) << text;
  EXPECT_NE(json["verdict"]["status"], "healthy");
  EXPECT_EQ(json["workers"][0]["signal"], SIGSEGV);
  EXPECT_EQ(json["workers"][0]["clock"]["aligned_by"], "wall_clock");
  Summarise({.aligned_by = trace::AlignedBy::kCollectives}, 20);
  EXPECT_TRUE(Says("collectives, and not pings") && !Says("unknown\n")) << text;
}

}  // namespace
}  // namespace profctl::analysis
