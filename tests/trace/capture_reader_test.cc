#include "trace/file/capture_reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <string>

#include "tests/support/capture_builder.h"
#include "tests/support/collected.h"

namespace profctl::trace {
namespace {

using testing::CaptureBuilder;
using testing::Collected;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kOffsetNs = 10'000'000'000;

class CaptureReaderTest : public ::testing::Test {
 protected:
  // Each worker has a span from 1100 to 1200 and one from 1300 to 1400, by the coordinator's clock.
  void Build(bool with_malformed_chunk = false) const {
    CaptureBuilder builder(path);
    builder.AddWorker(0, 1000, 2000);
    builder.AddWorker(1, kOffsetNs + 1050, kOffsetNs + 2000, kOffsetNs);
    for (const int64_t start_ns : {1100, 1300}) {
      for (const uint32_t worker : {0, 1}) {
        const int64_t ns = start_ns + (worker * kOffsetNs);
        builder.AddChunk(worker, ns + 100, [ns](ChunkEncoder& chunk) {
          chunk.StartSegment({1, 41, "main"}, 0, ns);
          chunk.Begin(chunk.Intern({Kind::kSpan, "work"}), ns);
          chunk.End(ns + 100);
        });
      }
      if (with_malformed_chunk) builder.writer().WriteChunk(1, "garbage");
    }
    builder.Finish();
  }

  std::string Bytes() const {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  static Collected Read(CaptureReader& reader, const Selection& selection = {}) {
    Collected collected;
    EXPECT_TRUE(reader
                    .Read(selection,
                          [&](const EventBatch& batch) {
                            collected.Add(batch);
                            return absl::OkStatus();
                          })
                    .ok());
    return collected;
  }

  // Returns how many events can be read, having checked that the damage is reported.
  size_t ReadDamaged(const std::string& bytes) const {
    std::ofstream(path) << bytes;
    absl::StatusOr<CaptureReader> reader = CaptureReader::Open(path);
    if (!reader.ok()) return 0;
    EXPECT_THAT(reader->info().damage, HasSubstr("at byte"));
    const Collected collected = Read(*reader);
    for (const auto& each : collected.events) EXPECT_EQ(each.event.duration_ns(), 100);
    return collected.events.size();
  }

  const std::string path = ::testing::TempDir() + "/capture.pctl";
};

TEST_F(CaptureReaderTest, PutsWorkersOnOneTimeline) {
  Build();
  CaptureReader reader = CaptureReader::Open(path).value();
  const CaptureInfo& info = reader.info();
  EXPECT_THAT(ListLosses(info), ElementsAre());
  EXPECT_EQ(info.start_wall_ns, CaptureBuilder::kWallNs + 1000);
  EXPECT_EQ(info.duration_ns, 1000);
  EXPECT_EQ(info.workers[1].start_ns, 50);
  EXPECT_EQ(info.workers[1].clock.offset_ns, kOffsetNs);
  EXPECT_EQ(info.workers[1].Label(), "rank 1 (host1, pid 41)");
  std::vector<int64_t> starts;
  for (const auto& each : Read(reader).events) starts.push_back(each.event.start_ns);
  EXPECT_THAT(starts, ElementsAre(100, 100, 300, 300));
}

TEST_F(CaptureReaderTest, ReadsASlice) {
  Build();
  CaptureReader reader = CaptureReader::Open(path).value();
  const Collected slice = Read(reader, {.workers = {1}, .from_ns = 150, .to_ns = 250});
  ASSERT_EQ(slice.events.size(), 1U);
  EXPECT_EQ(slice.events[0].worker, 1U);
  EXPECT_EQ(slice.events[0].event.start_ns, 150);
  EXPECT_TRUE(slice.events[0].event.cut_start);
}

TEST_F(CaptureReaderTest, ReadsUpToACutOrAFlippedBitAtAnyByte) {
  Build();
  const std::string whole = Bytes();
  size_t events = 0;
  for (size_t size = 0; size < whole.size(); ++size) {
    const size_t read = ReadDamaged(whole.substr(0, size));
    EXPECT_GE(read, std::exchange(events, read));
    std::string flipped = whole;
    flipped[size] ^= 0x10;
    EXPECT_EQ(ReadDamaged(flipped), read) << "byte " << size;
  }
  EXPECT_EQ(events, 4U);
  EXPECT_EQ(ReadDamaged(whole + "more"), 4U);
}

TEST_F(CaptureReaderTest, SkipsAndCountsChunksThatAWorkerGarbled) {
  Build(/*with_malformed_chunk=*/true);
  CaptureReader reader = CaptureReader::Open(path).value();
  EXPECT_EQ(Read(reader).events.size(), 4U);
  EXPECT_THAT(ListLosses(reader.info()), ElementsAre(HasSubstr("rank 1: 2 chunks are malformed")));
}

}  // namespace

}  // namespace profctl::trace
