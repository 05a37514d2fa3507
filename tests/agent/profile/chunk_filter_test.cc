#include "agent/profile/chunk_filter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "trace/chunk_decoder.h"
#include "trace/op_keys.h"

namespace profctl::profile {
namespace {

using ::testing::ElementsAre;
using trace::Kind;

constexpr trace::Track kTrack{1, 41, "main"};

class ChunkFilterTest : public testing::Test {
 protected:
  ChunkFilterTest() { filter_.Resume(0); }

  void Begin(std::string_view name, int64_t ns, Kind kind = Kind::kSpan) {
    encoder_.Begin(encoder_.Intern({kind, name}), ns);
  }

  void Detail(uint64_t outward, std::string_view key, int64_t ns) {
    std::string args;
    trace::AppendArg(args, {trace::kOutwardArg, outward});
    trace::AppendArg(args, {key, uint64_t{1}});
    encoder_.Annotation(encoder_.Intern({Kind::kDetail, ""}), ns);
    encoder_.AddArgs(trace::Args(args));
  }

  // Each event as "name start-end self=N keys".
  std::vector<std::string> Repack() {
    const absl::StatusOr<trace::Chunk> own = filter_.Repack(encoder_.Seal(1000, 0));
    EXPECT_TRUE(own.ok() && decoder_.Decode(own->bytes, decoded_).ok());
    std::vector<std::string> events;
    for (const trace::Event& event : decoded_.batch.events) {
      events.push_back(absl::StrCat(decoded_.batch.names[event.name].text, " ", event.start_ns, "-",
                                    event.end_ns, " self=", event.self_ns));
      for (const trace::Arg& arg : event.args) absl::StrAppend(&events.back(), " ", arg.key);
    }
    return events;
  }

  trace::ChunkEncoder encoder_;
  ChunkFilter filter_{trace::kKernelCategory | trace::kFlopsCategory};
  trace::ChunkDecoder decoder_;
  trace::DecodedChunk decoded_;
};

TEST_F(ChunkFilterTest, KeepsWhatBeganOutsidePausesAcrossChunks) {
  filter_.Pause(20);
  filter_.Resume(40);
  encoder_.StartSegment(kTrack, 0, 10);
  Begin("outer", 10);
  Begin("early", 12);
  encoder_.End(25);
  Begin("paused", 30);
  EXPECT_THAT(Repack(), ElementsAre("early 12-25 self=13"));

  encoder_.StartSegment(kTrack, 2, 10);
  Begin("outer", 10);
  Begin("paused", 30);
  Begin("late", 50);
  for (const int64_t ns : {60, 70, 110}) encoder_.End(ns);
  EXPECT_THAT(Repack(), ElementsAre("late 50-60 self=10", "outer 10-110 self=77"));
}

TEST_F(ChunkFilterTest, DetailsFindTheirSpanPastOnesThatAreLeftOut) {
  encoder_.StartSegment(kTrack, 0, 10);
  Begin("op", 10);
  Begin("verbose", 11, Kind::kVerboseSpan);
  Begin("inner", 12);
  Detail(2, trace::kFlopsArg, 13);
  Detail(1, trace::kFlopsArg, 13);
  Detail(0, trace::kInputArg, 13);
  for (const int64_t ns : {14, 15, 16}) encoder_.End(ns);
  EXPECT_THAT(Repack(), ElementsAre("inner 12-14 self=2", "op 10-16 self=4 flops"));
}

TEST_F(ChunkFilterTest, ADroppedChunkStaysAGap) {
  encoder_.StartSegment(kTrack, 0, 10);
  Begin("ends unseen", 10);
  Repack();
  encoder_.Seal(1000, 0);
  Repack();
  EXPECT_FALSE(decoder_.Finish(decoded_));
}

}  // namespace
}  // namespace profctl::profile
