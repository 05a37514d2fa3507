// The RunMetadata file, and the pieces that a worker sends.

#include <deque>
#include <set>
#include <utility>
#include <vector>

#include "convert/export/tensorflow/run_metadata_pieces.h"
#include "gmock/gmock.h"
#include "profctl/v1/capture_file.pb.h"
#include "profctl/v1/run_metadata.pb.h"
#include "tests/convert/export/export_fixture.h"
#include "trace/model/gpu.h"
#include "trace/model/op_keys.h"

namespace profctl::trace {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

constexpr int64_t kWallNs = testing::CaptureBuilder::kWallNs;

// The total, the peak and the live bytes.
std::vector<int64_t> Totals(const v1::AllocatorMemoryUsed& memory) {
  return {memory.total_bytes(), memory.peak_bytes(), memory.live_bytes()};
}

std::vector<int64_t> RecordedBytes(const v1::AllocatorMemoryUsed& memory) {
  std::vector<int64_t> bytes;
  for (const auto& record : memory.allocation_records()) bytes.push_back(record.alloc_bytes());
  return bytes;
}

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

TEST_F(RunMetadataTest, FilesAFreeUnderTheSpanThatAllocated) {
  AddWorker(0);
  // This thread's batch comes first, though it frees what the other allocates.
  Record(0, kScheduledThread, [](ChunkEncoder& chunk) {
    Begin(chunk, "release", 8000);
    AddAllocation(chunk, 9000, /*address=*/1, -100, /*in_use=*/0);
    AddAllocation(chunk, 9500, /*address=*/9, -7, /*in_use=*/-7);  // From before the capture.
    chunk.End(9900);
  });
  Record(0, [](ChunkEncoder& chunk) {
    Begin(chunk, "outer", 1000);
    AddAllocation(chunk, 2000, /*address=*/1, 100, /*in_use=*/100);
    AddAllocation(chunk, 2000, /*address=*/2, 50, /*in_use=*/150);
    Begin(chunk, "inner", 3000);
    AddAllocation(chunk, 4000, /*address=*/2, -50, /*in_use=*/100);
    AddAllocation(chunk, 4000, /*address=*/2, 30, /*in_use=*/130);
    AddAllocation(chunk, 4000, /*address=*/2, 5, /*in_use=*/5, "gpu");
    chunk.End(5000);
    AddAllocation(chunk, 6000, /*address=*/2, -30, /*in_use=*/100);
    chunk.End(7000);
  });
  builder.Finish();
  const v1::DeviceStepStats device = Parsed().step_stats().dev_stats(0);
  ASSERT_EQ(device.node_stats_size(), 3);
  const auto& release = device.node_stats(0).memory();
  const auto& inner = device.node_stats(1).memory();
  const auto& outer = device.node_stats(2).memory();
  ASSERT_EQ(std::tuple(release.size(), inner.size(), outer.size()), std::tuple(1, 2, 1));
  EXPECT_THAT(Totals(release[0]), ElementsAre(0, 0, 0));
  EXPECT_THAT(RecordedBytes(release[0]), ElementsAre(-7));
  EXPECT_THAT(Totals(inner[0]), ElementsAre(30, 30, 30));
  EXPECT_THAT(RecordedBytes(inner[0]), ElementsAre(30, -30));
  EXPECT_EQ(inner[0].allocator_bytes_in_use(), 130);
  EXPECT_EQ(inner[1].allocator_name(), "gpu");
  EXPECT_THAT(RecordedBytes(inner[1]), ElementsAre(5));
  EXPECT_THAT(Totals(outer[0]), ElementsAre(150, 150, 100));
  EXPECT_THAT(RecordedBytes(outer[0]), ElementsAre(100, 50, -50, -100));
  EXPECT_EQ(outer[0].allocation_records(3).alloc_micros(), (kWallNs + 9000) / 1000);
}

TEST_F(RunMetadataTest, PassesOverDetailOfAnotherFormAndKeepsTheComputePartInside) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    AddSpan(chunk, "op", 1000, 2000,
            {{kOutputArg, "result.txt"sv},
             {kOutputArg, "posit[1,2,...]"sv},
             {kOutputArg, "torch.half[]"sv},
             {kOutputBlockArg, "cpu"sv},
             {kReferenceArg, int64_t{1}},
             {kScheduledArg, "soon"sv},
             {kComputeStartArg, int64_t{-500}},
             {kComputeEndArg, int64_t{5000}}});
  });
  builder.Finish();
  const v1::NodeExecStats node = Parsed().step_stats().dev_stats(0).node_stats(0);
  ASSERT_EQ(node.output_size(), 2);
  EXPECT_EQ(node.output(0).tensor_description().dtype(), v1::DATA_TYPE_UNSPECIFIED);
  EXPECT_TRUE(node.output(0).tensor_description().shape().unknown_rank());
  const v1::TensorDescription& scalar = node.output(1).tensor_description();
  EXPECT_EQ(scalar.dtype(), v1::DATA_TYPE_HALF);
  EXPECT_EQ(scalar.shape().ByteSizeLong(), 0);
  EXPECT_FALSE(scalar.has_allocation_description());
  EXPECT_EQ(node.referenced_tensor_size(), 0);
  EXPECT_EQ(node.scheduled_nanos(), 0);
  EXPECT_EQ(node.op_start_rel_nanos(), 0);
  EXPECT_EQ(node.op_end_rel_nanos(), 1000);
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

TEST_F(PiecesTest, EachGpuStreamIsADeviceWithItsLanes) {
  const GpuStream stream{.device = 1, .stream = 7};
  const std::vector<v1::RunMetadata> sent =
      Add({.names = {{Kind::kSpan, "forward"}, {Kind::kGpuKernel, "gemm"}},
           .tracks = {kMainThread, {stream.TrackId(), 0, "a"}, {stream.TrackId(1), 0, "b"}},
           .events = {{.name = 1, .track = 1}, {.name = 0}, {.name = 1, .track = 2}}});
  ASSERT_EQ(sent.size(), 2);
  EXPECT_EQ(sent[0].step_stats().dev_stats(0).node_stats_size(), 1);
  const v1::DeviceStepStats& device = sent[1].step_stats().dev_stats(0);
  EXPECT_EQ(device.device(), "rank 1 (host, pid 7) GPU 1 stream 7");
  ASSERT_EQ(device.node_stats_size(), 2);
  EXPECT_EQ(device.node_stats(1).node_name(), "gemm");
  EXPECT_EQ(device.thread_names().at(device.node_stats(1).thread_id()), "b");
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

TEST_F(PiecesTest, ASpanWithAnyAmountOfDetailFitsAndKeepsItsTotals) {
  std::deque<std::string> texts;
  EventBatch allocations{.tracks = {kMainThread}};
  for (int i = 0; i < 100; ++i) {
    allocations.names.push_back(
        {Kind::kAllocation, texts.emplace_back(std::to_string(i) + std::string(2000, 'a'))});
  }
  for (const int64_t bytes : {3, -1}) AppendArg(texts.emplace_back(), {kBytesArg, bytes});
  for (uint32_t i = 0; i < 200'000; ++i) {
    allocations.events.push_back({.start_ns = i,
                                  .end_ns = i,
                                  .args = Args(texts[100 + (i % 2)]),
                                  .name = i / 2 % 100,
                                  .depth = 1});
  }
  EXPECT_THAT(Add(allocations), ElementsAre());
  std::string outputs;
  for (int i = 0; i < 50'000; ++i) AppendArg(outputs, {kOutputArg, "int8[-1,-1,-1]"sv});
  const std::vector<v1::RunMetadata> sent =
      Add({.names = {{Kind::kSpan, "long"}},
           .tracks = {kMainThread},
           .events = {{.end_ns = 200'000, .args = Args(outputs)}}});

  const v1::NodeExecStats& node = sent.at(0).step_stats().dev_stats(0).node_stats(0);
  EXPECT_GT(node.output_size(), 1000);
  EXPECT_THAT(Totals(node.memory(0)), ElementsAre(3000, 2001, 2000));
  int64_t recorded = 0;
  for (const v1::AllocatorMemoryUsed& memory : node.memory()) {
    for (const int64_t bytes : RecordedBytes(memory)) recorded += bytes;
  }
  EXPECT_EQ(recorded, 200'000);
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
