// A reader skips and counts the events of kinds that a later version added.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "analysis/summary/summary_json.h"
#include "tests/support/capture_builder.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/file/capture_reader.h"

namespace profctl::trace {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::InternUnknown;
using testing::kUnknownInstantKind;
using testing::kUnknownSpanKind;

constexpr Track kTrack{1, 41, "main"};

class UnknownKindTest : public ::testing::Test {
 protected:
  void Begin(std::string_view name, int64_t ns) {
    encoder.Begin(encoder.Intern({Kind::kSpan, name}), ns);
  }
  void BeginUnknown(int64_t ns) { encoder.Begin(InternUnknown(encoder, kUnknownSpanKind), ns); }
  void UnknownInstant(int64_t ns) {
    encoder.Instant(InternUnknown(encoder, kUnknownInstantKind), ns);
  }

  // With `outward`, the arguments have the form of a detail's.
  void AddArg(std::string_view key, std::optional<uint64_t> outward = std::nullopt) {
    std::string args;
    if (outward) AppendArg(args, {kOutwardArg, *outward});
    AppendArg(args, {key, true});
    encoder.AddArgs(Args(args));
  }

  void Seal(int64_t ns) {
    ASSERT_TRUE(decoder.Decode(encoder.Seal(ns, 0).bytes, decoded).ok());
    Collect();
  }

  // Keeps each event as "parent/name start-end self=N keys".
  void Collect() {
    skipped += decoded.unknown_events;
    const std::vector<Name>& names = decoded.batch.names;
    for (const Event& event : decoded.batch.events) {
      events.push_back(absl::StrCat(event.depth > 0 ? names[event.parent].text : "", "/",
                                    names[event.name].text, " ", event.start_ns, "-", event.end_ns,
                                    " self=", event.self_ns));
      for (const Arg& arg : event.args) absl::StrAppend(&events.back(), " ", arg.key);
    }
  }

  ChunkEncoder encoder;
  ChunkDecoder decoder;
  DecodedChunk decoded;
  std::vector<std::string> events;
  uint64_t skipped = 0;
};

TEST_F(UnknownKindTest, ASpansChildrenGoToItsParent) {
  encoder.StartSegment(kTrack, 0, 10);
  Begin("outer", 10);
  BeginUnknown(20);
  Begin("inner", 30);
  for (const int64_t ns : {40, 50}) encoder.End(ns);
  Begin("next", 60);
  for (const int64_t ns : {65, 110}) encoder.End(ns);
  Seal(200);
  EXPECT_THAT(events, ElementsAre("outer/inner 30-40 self=10", "outer/next 60-65 self=5",
                                  "/outer 10-110 self=85"));
  EXPECT_EQ(skipped, 1U);
}

TEST_F(UnknownKindTest, AnInstantTakesNoEndAndCountsOnlyInsideTheWindow) {
  decoder.set_to_ns(100);
  encoder.StartSegment(kTrack, 0, 10);
  Begin("outer", 10);
  for (const int64_t ns : {20, 30}) UnknownInstant(ns);
  encoder.End(50);
  UnknownInstant(150);
  BeginUnknown(160);
  encoder.End(170);
  Seal(200);
  EXPECT_THAT(events, ElementsAre("/outer 10-50 self=40"));
  EXPECT_EQ(skipped, 2U);
}

TEST_F(UnknownKindTest, ASpanThatStaysOpenAcrossChunksCountsOnce) {
  for (const int64_t ns : {30, 50, 70}) {
    encoder.StartSegment(kTrack, ns == 30 ? 0 : 2, 10);
    Begin("outer", 10);
    BeginUnknown(20);
    Begin("inner", ns);
    encoder.End(ns + 5);
    if (ns == 70) {
      encoder.End(80);
      BeginUnknown(90);  // This one never ends.
    }
    Seal(ns == 70 ? 110 : ns + 10);
  }
  EXPECT_EQ(skipped, 1U);
  while (decoder.Finish(decoded)) Collect();
  EXPECT_THAT(events, ElementsAre("outer/inner 30-35 self=5", "outer/inner 50-55 self=5",
                                  "outer/inner 70-75 self=5", "/outer 10-110 self=85"));
  EXPECT_EQ(skipped, 2U);
}

TEST_F(UnknownKindTest, ItsArgumentsReachNoOtherEvent) {
  encoder.StartSegment(kTrack, 0, 10);
  Begin("outer", 10);
  UnknownInstant(11);
  AddArg("of_instant", /*outward=*/0);
  BeginUnknown(12);
  AddArg("of_span");
  encoder.Annotation(encoder.Intern({Kind::kDetail, ""}), 13);
  AddArg("detail", /*outward=*/1);
  Begin("inner", 14);
  AddArg("own");
  for (const int64_t ns : {15, 16, 20}) encoder.End(ns);
  Seal(200);
  EXPECT_THAT(events, ElementsAre("outer/inner 14-15 self=1 own", "/outer 10-20 self=9 detail"));
  EXPECT_EQ(skipped, 2U);
}

TEST(UnknownKind, TheSummaryListsTheCountAsALoss) {
  const std::string path = ::testing::TempDir() + "unknown.pctl";
  testing::CaptureBuilder builder(path);
  builder.AddWorker(0, 0, 1000);
  builder.AddChunk(0, 1000, [](ChunkEncoder& chunk) {
    chunk.StartSegment(kTrack, 0, 10);
    chunk.Begin(chunk.Intern({Kind::kSpan, "work"}), 10);
    chunk.Instant(InternUnknown(chunk, kUnknownInstantKind), 20);
    chunk.Begin(InternUnknown(chunk, kUnknownSpanKind), 30);
    for (const int64_t ns : {40, 50}) chunk.End(ns);
  });
  builder.Finish();
  absl::StatusOr<CaptureReader> reader = CaptureReader::Open(path);
  ASSERT_TRUE(reader.ok());
  for (int pass = 0; pass < 2; ++pass) {  // Reading again does not add to the count.
    const absl::StatusOr<analysis::Summary> summary = analysis::Summarize(*reader, {});
    ASSERT_TRUE(summary.ok());
    EXPECT_EQ(summary->workers[0].spans, 1U);
    EXPECT_THAT(summary->losses, ElementsAre(HasSubstr("2 events are of unknown kinds")));
    EXPECT_THAT(analysis::SummaryJson(*summary, path), HasSubstr("2 events are of unknown kinds"));
  }
}

}  // namespace
}  // namespace profctl::trace
