#include "convert/import/common/chunk_builder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <tuple>

#include "tests/support/collected.h"
#include "trace/chunk/chunk_decoder.h"

namespace profctl::trace {
namespace {

using testing::Collected;

Collected Build(ChunkBuilder& builder, const std::vector<LooseTrack>& tracks) {
  Collected collected;
  std::map<uint32_t, ChunkDecoder> decoders;
  DecodedChunk decoded;
  const absl::Status built = builder.Finish(tracks, [&](uint32_t worker, std::string_view chunk) {
    EXPECT_TRUE(decoders[worker].Decode(chunk, decoded).ok());
    decoded.batch.worker = worker;
    collected.Add(decoded.batch);
  });
  EXPECT_TRUE(built.ok()) << built;
  for (auto& [worker, decoder] : decoders) EXPECT_FALSE(decoder.Finish(decoded));
  return collected;
}

void AddSpan(ChunkBuilder& builder, std::string_view name, int64_t start_ns, int64_t end_ns) {
  builder.Add({.name = {Kind::kSpan, name}, .start_ns = start_ns, .end_ns = end_ns});
}

TEST(ChunkBuilder, RandomEventsComeBackExactlyThroughTheScratchFile) {
  ChunkBuilder builder(::testing::TempDir(), /*memory_bytes=*/1 << 20);
  const std::vector<LooseTrack> tracks = {
      {0, 1, 41, "main"}, {0, 2, 0, "flat", /*nests=*/false}, {1, 1, 41, "main"}};
  std::multiset<std::tuple<size_t, std::string, int64_t, int64_t, std::string>> added;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same events each time.
  for (int64_t i = 0; i < 100'000; ++i) {
    const auto track = static_cast<uint32_t>(random() % tracks.size());
    const bool instant = random() % 10 == 0;
    const auto start_ns = static_cast<int64_t>(random() % 1'000'000);
    const auto length_ns = static_cast<int64_t>(random() % (i % 5000 == 0 ? 500'000 : 200));
    const std::string name = std::to_string(random() % 50);
    std::string args;
    AppendArg(args, {"i", i});
    const int64_t end_ns = start_ns + (instant ? 0 : length_ns);
    builder.Add(
        {track, {instant ? Kind::kMarker : Kind::kSpan, name}, Args(args), start_ns, end_ns});
    added.emplace(tracks[track].worker, name, start_ns, end_ns, args);
  }
  decltype(added) read;
  for (const testing::CollectedEvent& each : Build(builder, tracks).events) {
    read.emplace(each.worker, each.name, each.event.start_ns, each.event.end_ns, each.arg_bytes);
    if (each.track_name.starts_with("flat") && each.kind == Kind::kSpan) {
      ASSERT_EQ(each.event.depth, 0);
    }
  }
  EXPECT_TRUE(read == added);
}

TEST(ChunkBuilder, RoundedTimesNestAndRealOverlapsTakeALane) {
  ChunkBuilder builder(::testing::TempDir());
  AddSpan(builder, "child", 50, 101);
  AddSpan(builder, "parent", 0, 100);
  AddSpan(builder, "next", 99, 200);
  AddSpan(builder, "across", 150, 300);
  AddSpan(builder, "backwards", 5, 4);
  const Collected collected = Build(builder, {{0, 1, 41, "main", true, /*slack_ns=*/1}});
  EXPECT_EQ(collected.Named("child").parent, "parent");
  EXPECT_EQ(collected.Named("next").parent, "");
  EXPECT_EQ(collected.Named("next").track_name, "main");
  EXPECT_EQ(collected.Named("across").track_name, "main (2)");
  EXPECT_EQ(builder.counts().bad_times, 1);
  EXPECT_EQ(builder.counts().shortened, 3);
}

TEST(ChunkBuilder, HugeAndDeepSpansAreCutOrSpreadAndNoneIsLost) {
  ChunkBuilder builder(::testing::TempDir());
  for (int i = 0; i < 600; ++i)
    AddSpan(builder, std::string(i < 300 ? 1 : 100'000, 'x'), i, 2000 - i);
  EXPECT_EQ(Build(builder, {{0, 1, 41, "main"}}).events.size(), 600);
  EXPECT_EQ(builder.counts().cut_text, 300);
}

TEST(ChunkBuilder, AFolderThatCannotTakeTheScratchFileIsNamed) {
  ChunkBuilder builder("/no/such/folder", /*memory_bytes=*/100);
  for (int i = 0; i < 10; ++i) AddSpan(builder, "span", i, i);
  const std::vector<LooseTrack> tracks = {{0, 1}};
  EXPECT_THAT(builder.Finish(tracks, [](uint32_t, std::string_view) {}).message(),
              ::testing::HasSubstr("/no/such/folder"));
}

}  // namespace

}  // namespace profctl::trace
