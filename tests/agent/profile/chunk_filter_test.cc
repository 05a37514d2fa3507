#include "agent/profile/chunk_filter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/model/op_keys.h"

namespace profctl::profile {
namespace {

using ::testing::ElementsAre;
using trace::Kind;

constexpr trace::Track kTrack{1, 41, "main"};

class ChunkFilterTest : public testing::Test {
 protected:
  ChunkFilterTest() { filter.Resume(0); }

  void Begin(std::string_view name, int64_t ns, Kind kind = Kind::kSpan) {
    encoder.Begin(encoder.Intern({kind, name}), ns);
  }

  void Detail(uint64_t outward, std::string_view key, int64_t ns) {
    std::string args;
    trace::AppendArg(args, {trace::kOutwardArg, outward});
    trace::AppendArg(args, {key, uint64_t{1}});
    encoder.Annotation(encoder.Intern({Kind::kDetail, ""}), ns);
    encoder.AddArgs(trace::Args(args));
  }

  // Each event as "name start-end self=N keys".
  std::vector<std::string> Repack() {
    const absl::StatusOr<trace::Chunk> own = filter.Repack(encoder.Seal(1000, 0));
    EXPECT_TRUE(own.ok() && decoder.Decode(own->bytes, decoded).ok());
    std::vector<std::string> events;
    for (const trace::Event& event : decoded.batch.events) {
      events.push_back(absl::StrCat(decoded.batch.names[event.name].text, " ", event.start_ns, "-",
                                    event.end_ns, " self=", event.self_ns));
      for (const trace::Arg& arg : event.args) absl::StrAppend(&events.back(), " ", arg.key);
    }
    return events;
  }

  trace::ChunkEncoder encoder;
  ChunkFilter filter{trace::kKernelCategory | trace::kFlopsCategory};
  trace::ChunkDecoder decoder;
  trace::DecodedChunk decoded;
};

TEST_F(ChunkFilterTest, KeepsWhatBeganOutsidePausesAcrossChunks) {
  filter.Pause(20);
  filter.Resume(40);
  encoder.StartSegment(kTrack, 0, 10);
  Begin("outer", 10);
  Begin("early", 12);
  encoder.End(25);
  Begin("paused", 30);
  EXPECT_THAT(Repack(), ElementsAre("early 12-25 self=13"));

  encoder.StartSegment(kTrack, 2, 10);
  Begin("outer", 10);
  Begin("paused", 30);
  Begin("late", 50);
  for (const int64_t ns : {60, 70, 110}) encoder.End(ns);
  EXPECT_THAT(Repack(), ElementsAre("late 50-60 self=10", "outer 10-110 self=77"));
}

TEST_F(ChunkFilterTest, DetailsFindTheirSpanPastOnesThatAreLeftOut) {
  encoder.StartSegment(kTrack, 0, 10);
  Begin("op", 10);
  Begin("verbose", 11, Kind::kVerboseSpan);
  Begin("inner", 12);
  Detail(2, trace::kFlopsArg, 13);
  Detail(1, trace::kFlopsArg, 13);
  Detail(0, trace::kInputArg, 13);
  for (const int64_t ns : {14, 15, 16}) encoder.End(ns);
  EXPECT_THAT(Repack(), ElementsAre("inner 12-14 self=2", "op 10-16 self=4 flops"));
}

TEST_F(ChunkFilterTest, ADroppedChunkStaysAGap) {
  encoder.StartSegment(kTrack, 0, 10);
  Begin("ends unseen", 10);
  Repack();
  encoder.Seal(1000, 0);
  Repack();
  EXPECT_FALSE(decoder.Finish(decoded));
}

}  // namespace
}  // namespace profctl::profile
