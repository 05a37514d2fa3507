// The RunMetadata file, and the pieces that a worker sends.

#include <set>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "profctl/v1/capture_file.pb.h"
#include "profctl/v1/run_metadata.pb.h"
#include "tests/trace/export/export_fixture.h"
#include "trace/export/run_metadata_pieces.h"

namespace profctl::trace {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int64_t kWallNs = testing::CaptureBuilder::kWallNs;

class RunMetadataTest : public ExportFixture {
 protected:
  v1::RunMetadata Parsed(const Selection& selection = {}) {
    v1::RunMetadata message;
    EXPECT_TRUE(message.ParseFromString(Exported("runmetadata", selection)));
    return message;
  }

  // A span takes three times the length of its name.
  void RecordLongNames(uint32_t worker, int count) {
    Record(worker, [&](ChunkEncoder& chunk) {
      const uint32_t name = chunk.Intern({Kind::kSpan, std::string(10'000, 'a' + worker)});
      for (int i = 0; i < count; ++i) {
        chunk.Begin(name, i);
        chunk.End(i + 1);
      }
    });
  }
};

TEST_F(RunMetadataTest, FillsInASpanAndLeavesOutInstants) {
  AddWorker(2);
  Record(0, [](ChunkEncoder& chunk) {
    AddSpan(chunk, "aten::mm", 1000, 3500, {{"n", int64_t{4}}, {"f", std::string_view("g(1, 2)")}});
    chunk.Instant(chunk.Intern({Kind::kMarker, "saved"}), 4000);
  });
  builder.Finish();
  const v1::DeviceStepStats device = Parsed().step_stats().dev_stats(0);
  EXPECT_EQ(device.device(), "rank 2 (host0, pid 41)");
  ASSERT_EQ(device.node_stats_size(), 1);
  const v1::NodeExecStats& node = device.node_stats(0);
  EXPECT_EQ(node.node_name(), "aten::mm");
  EXPECT_EQ(node.timeline_label(), "aten::mm = aten::mm(n=4, f=g[1,\u00a02])");
  EXPECT_EQ(device.thread_names().at(node.thread_id()), "main (tid 41)");
  EXPECT_EQ(node.all_start_nanos(), kWallNs + 1000);
  EXPECT_EQ(node.all_end_rel_nanos(), 2500);
  EXPECT_EQ(node.op_end_rel_nanos(), 2500);
  // From 457.789 to 460.289 microseconds.
  EXPECT_EQ(node.all_start_micros(), (kWallNs + 1000) / 1000);
  EXPECT_EQ(node.all_end_rel_micros(), 3);
  EXPECT_EQ(node.op_end_rel_micros(), 3);
}

TEST_F(RunMetadataTest, MicrosecondsKeepTheNesting) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    for (int64_t start_ns = 0; start_ns < 2'000'000; start_ns += 1901) {
      chunk.Begin(chunk.Intern({Kind::kSpan, "outer"}), start_ns);
      AddSpan(chunk, "inner", start_ns + 850, start_ns + 1900);
      chunk.End(start_ns + 1900);
    }
  });
  builder.Finish();
  const v1::DeviceStepStats device = Parsed().step_stats().dev_stats(0);
  ASSERT_GT(device.node_stats_size(), 2000);
  int64_t previous_end = 0;
  for (int i = 0; i < device.node_stats_size(); i += 2) {
    const v1::NodeExecStats& inner = device.node_stats(i);
    const v1::NodeExecStats& outer = device.node_stats(i + 1);
    ASSERT_GE(outer.all_start_micros(), previous_end);
    ASSERT_GE(inner.all_start_micros(), outer.all_start_micros());
    previous_end = outer.all_start_micros() + outer.all_end_rel_micros();
    ASSERT_EQ(inner.all_start_micros() + inner.all_end_rel_micros(), previous_end);
  }
}

TEST_F(RunMetadataTest, DevicesAreDistinctAndNeverLookLikeAGpu) {
  for (const uint32_t worker : {0, 1, 2}) {
    AddWorker(/*rank=*/0);
    v1::WorkerRecord record;
    record.mutable_worker()->set_host("a/stream:1/memcpy");
    builder.writer().WriteWorker(worker, record);
  }
  builder.Finish();
  const v1::RunMetadata message = Parsed();
  std::set<std::string> names;
  for (const v1::DeviceStepStats& device : message.step_stats().dev_stats()) {
    EXPECT_THAT(device.device(), Not(HasSubstr("/")));
    names.insert(device.device());
  }
  EXPECT_EQ(names.size(), 3);
  EXPECT_THAT(Parsed({.workers = {2}}).step_stats().dev_stats(0).device(), EndsWith(" #3"));
}

TEST_F(RunMetadataTest, GathersInterleavedWorkersOverSeveralPasses) {
  constexpr int kSpans[] = {2, 700, 0, 700, 2};  // 700 take 21 MB.
  for (int rank = 0; rank < 5; ++rank) AddWorker(rank);
  for (int half = 0; half < 2; ++half) {
    for (uint32_t worker = 0; worker < 5; ++worker) RecordLongNames(worker, kSpans[worker] / 2);
  }
  builder.Finish();
  const v1::RunMetadata message = Parsed();
  ASSERT_EQ(message.step_stats().dev_stats_size(), 5);
  for (int worker = 0; worker < 5; ++worker) {
    const v1::DeviceStepStats& device = message.step_stats().dev_stats(worker);
    EXPECT_EQ(device.node_stats_size(), kSpans[worker]);
    for (const auto& node : device.node_stats()) ASSERT_EQ(node.node_name()[0], 'a' + worker);
  }
}

TEST_F(RunMetadataTest, RefusesMoreThanTwoGigabytesBeforeWriting) {
  for (const uint32_t worker : {0, 1}) {
    AddWorker(static_cast<int>(worker));
    RecordLongNames(worker, 36'000);
  }
  builder.Finish();
  ::testing::internal::CaptureStdout();
  const absl::Status exported = ExportTo("-", "runmetadata");
  EXPECT_EQ(::testing::internal::GetCapturedStdout().size(), 0);
  EXPECT_THAT(exported.message(), AllOf(HasSubstr("2.16 GB"), HasSubstr("2 GB limit"),
                                        HasSubstr("--ranks"), HasSubstr("--from/--to")));
  EXPECT_EQ(Parsed({.to_ns = 10}).step_stats().dev_stats(1).node_stats_size(), 10);
}

class PiecesTest : public ::testing::Test {
 protected:
  std::vector<v1::RunMetadata> Add(const EventBatch& batch) {
    std::vector<v1::RunMetadata> sent;
    const absl::Status added = pieces.Add(batch, [&](v1::RunMetadata& piece) {
      EXPECT_LT(piece.ByteSizeLong(), 900 << 10);
      sent.push_back(std::move(piece));
      return absl::OkStatus();
    });
    EXPECT_EQ(added, absl::OkStatus());
    return sent;
  }

  static EventBatch ManySpans() {
    EventBatch batch{.names = {{Kind::kSpan, "work"}},
                     .tracks = {kMainThread, {.id = (uint64_t{1} << 32) + 1, .name = "copies"}}};
    for (uint32_t i = 0; i < 50'000; ++i) {
      batch.events.push_back({.start_ns = i, .end_ns = i + 1, .track = i % 2});
    }
    return batch;
  }

  RunMetadataPieces pieces{{.host = "host", .pid = 7, .rank = 1}, kWallNs};
};

TEST_F(PiecesTest, EachStandsAloneAndTogetherTheyHoldEverySpan) {
  const std::vector<v1::RunMetadata> sent = Add(ManySpans());
  EXPECT_GT(sent.size(), 2);
  v1::RunMetadata merged;
  for (const v1::RunMetadata& piece : sent) merged.MergeFrom(piece);
  int64_t count = 0;
  for (const v1::DeviceStepStats& device : merged.step_stats().dev_stats()) {
    EXPECT_EQ(device.device(), "rank 1 (host, pid 7)");
    for (const v1::NodeExecStats& node : device.node_stats()) {
      ASSERT_EQ(node.all_start_nanos(), kWallNs + count);
      ASSERT_EQ(device.thread_names().at(node.thread_id()),
                count++ % 2 == 0 ? "main (tid 41)" : "copies");
    }
  }
  EXPECT_EQ(count, 50'000);
}

TEST_F(PiecesTest, CutsHugeTextBetweenCharacters) {
  std::string huge = "\xff";
  while (huge.size() < 1'000'000) huge += "\u20ac";
  std::string args;
  AppendArg(args, {"text", std::string_view(huge)});
  const std::vector<v1::RunMetadata> sent =
      Add({.names = {{Kind::kSpan, huge}},
           .tracks = {{.id = 1, .tid = 1, .name = huge}},
           .events = {{.args = Args(args)}, {.args = Args(args)}}});
  ASSERT_EQ(sent.size(), 2);
  EXPECT_TRUE(sent[0].step_stats().dev_stats(0).node_stats(0).node_name().ends_with("\u20ac..."));
}

TEST_F(PiecesTest, SendsNothingWithoutSpans) {
  EXPECT_THAT(Add({.names = {{Kind::kMarker, "m"}}, .tracks = {kMainThread}, .events = {{}}}),
              ElementsAre());
}

TEST_F(PiecesTest, StopsAtTheFirstError) {
  int calls = 0;
  const absl::Status added = pieces.Add(ManySpans(), [&](v1::RunMetadata& /*piece*/) {
    ++calls;
    return absl::CancelledError();
  });
  EXPECT_EQ(added, absl::CancelledError());
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace profctl::trace
