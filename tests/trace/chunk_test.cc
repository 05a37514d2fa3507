#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "tests/support/collected.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/chunk/chunk_encoder.h"

namespace profctl::trace {
namespace {

using testing::Collected;
using ::testing::ElementsAre;
using ::testing::Pair;

constexpr Track kTrack{1, 41, "main"};

Collected Decode(const std::vector<std::string>& chunks, const DecodeOptions& options = {}) {
  ChunkDecoder decoder(options);
  DecodedChunk decoded;
  Collected collected;
  for (const std::string& chunk : chunks) {
    EXPECT_TRUE(decoder.Decode(chunk, decoded).ok());
    collected.Add(decoded.batch);
  }
  while (decoder.Finish(decoded)) collected.Add(decoded.batch);
  return collected;
}

void Begin(ChunkEncoder& encoder, std::string_view name, int64_t ns, Kind kind = Kind::kSpan) {
  encoder.Begin(encoder.Intern({kind, name}), ns);
}

void Span(ChunkEncoder& encoder, std::string_view name, int64_t start_ns, int64_t end_ns) {
  Begin(encoder, name, start_ns);
  encoder.End(end_ns);
}

// Name, start, end, self time, depth.
using Shape = std::tuple<std::string, int64_t, int64_t, int64_t, int>;

std::vector<Shape> Shapes(const Collected& collected) {
  std::vector<Shape> shapes;
  shapes.reserve(collected.events.size());
  for (const auto& each : collected.events) {
    const Event& event = each.event;
    shapes.emplace_back(each.name, event.start_ns, event.end_ns, event.self_ns, event.depth);
  }
  return shapes;
}

// A random nest of spans, sealed into chunks at random, and what decoding should give.
struct RandomTrace {
  explicit RandomTrace(unsigned seed) : random(seed) {
    Reopen();
    for (int i = 0; i < 5000 || !open.empty(); ++i) {
      now_ns += static_cast<int64_t>(random() >> (24 + (random() % 40)));
      if (!open.empty() && (i >= 5000 || random() % 2 == 0)) {
        End();
      } else {
        open.emplace_back("op" + std::to_string(random() % 300), now_ns, 0, 0, open.size());
        Begin(encoder, std::get<0>(open.back()), now_ns);
      }
      if (random() % 500 == 0) chunks.push_back(encoder.Seal(now_ns, 0).bytes), Reopen();
    }
    chunks.push_back(encoder.Seal(now_ns, 0).bytes);
  }

  void End() {
    auto [name, start_ns, unused, self_ns, depth] = open.back();
    open.pop_back();
    expected.emplace_back(name, start_ns, now_ns, self_ns + (now_ns - start_ns), depth);
    if (!open.empty()) std::get<3>(open.back()) -= now_ns - start_ns;
    encoder.End(now_ns);
  }

  void Reopen() {
    encoder.StartSegment(kTrack, open.size(), open.empty() ? now_ns : std::get<1>(open[0]));
    for (const Shape& span : open) Begin(encoder, std::get<0>(span), std::get<1>(span));
  }

  std::mt19937_64 random;
  int64_t now_ns = -1'000'000;
  ChunkEncoder encoder;
  std::vector<Shape> open;
  std::vector<Shape> expected;
  std::vector<std::string> chunks;
};

TEST(Chunk, RandomSpansComeBackExactly) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const RandomTrace trace(seed);
    ASSERT_GT(trace.chunks.size(), 1U);
    EXPECT_EQ(Shapes(Decode(trace.chunks)), trace.expected) << "seed " << seed;
  }
}

// The decoder has a short path for runs of plain ops. Arguments after every op keep it off that.
std::vector<std::string> DenseChunks(unsigned seed, bool with_args) {
  constexpr Kind kMix[] = {Kind::kSpan, Kind::kSpan, Kind::kPhase, Kind::kStep, Kind::kVerboseSpan};
  std::mt19937_64 random(seed);
  const Track track{1, seed % 2 * 41, "main", seed % 3 != 0};
  std::vector<std::string> chunks;
  std::vector<std::tuple<std::string, int64_t, Kind>> open;
  std::string args;
  AppendArg(args, {kDurationArg, int64_t{90}});
  ChunkEncoder encoder;
  for (int64_t now_ns = 0; chunks.size() < 3;) {
    encoder.StartSegment(track, open.size(), open.empty() ? now_ns : std::get<1>(open[0]));
    for (const auto& [name, ns, kind] : open) Begin(encoder, name, ns, kind);
    for (int i = 0; i < 1000; ++i) {
      now_ns += static_cast<int64_t>(random() % (uint64_t{1} << (random() % 23)));
      const bool off_cpu = random() % 30 == 0;
      if (off_cpu) {
        encoder.Instant(encoder.Intern({Kind::kOffCpu, kBlockedName}), now_ns);
      } else if (open.size() > random() % 6) {
        encoder.End(now_ns);
        open.pop_back();
      } else {
        const auto& [name, ns, kind] = open.emplace_back(std::to_string(random() % 50), now_ns,
                                                         kMix[random() % std::size(kMix)]);
        Begin(encoder, name, ns, kind);
      }
      if (off_cpu || with_args) encoder.AddArgs(Args(args));
    }
    chunks.push_back(encoder.Seal(now_ns, 0).bytes);
  }
  return chunks;
}

TEST(Chunk, RunsOfPlainSpansDecodeAsAnyOthersDo) {
  const auto fields = [](const Collected& collected) {
    std::vector<std::vector<int64_t>> rows;
    for (const auto& each : collected.events) {
      const Event& e = each.event;
      rows.push_back({e.start_ns, e.end_ns, e.self_ns, e.name, e.track, e.depth, e.parent,
                      e.preempted_ns, e.blocked_ns, int64_t{e.cut_start}, int64_t{e.cut_end},
                      int64_t{e.starts_with_parent}, int64_t{e.has_split}});
    }
    return rows;
  };
  const Ping pings[] = {{0, 0, 500}, {200'000'000, 200'000'000, 200'040'000}};
  for (unsigned seed = 0; seed < 12; ++seed) {
    const DecodeOptions options{
        .categories = seed < 6 ? kAllCategories : kStepCategory | (seed < 9 ? kKernelCategory : 0),
        .clock = ClockModel(pings),
        .origin_ns = 1000,
        .from_ns = 30'000'000,
        .to_ns = 400'000'000};
    const auto plain = fields(Decode(DenseChunks(seed, false), options));
    EXPECT_GT(plain.size(), 200);
    EXPECT_EQ(plain, fields(Decode(DenseChunks(seed, true), options))) << "seed " << seed;
  }
}

TEST(Chunk, ArgumentsKeepTheirTypes) {
  const std::vector<Arg> args = {{"int", std::numeric_limits<int64_t>::min()},
                                 {"uint", std::numeric_limits<uint64_t>::max()},
                                 {"double", -0.1},
                                 {"bool", true},
                                 {"", std::string_view("a\0\xff", 3)}};
  std::string bytes;
  for (const Arg& arg : args) AppendArg(bytes, arg);
  ChunkEncoder encoder;
  encoder.StartSegment(kTrack, 0, 0);
  encoder.Instant(encoder.Intern({Kind::kMarker, "marker"}), 5);
  encoder.AddArgs(Args(bytes));

  const Collected collected = Decode({encoder.Seal(9, 0).bytes});
  size_t count = 0;
  for (const Arg& arg : collected.Named("marker").args()) {
    EXPECT_EQ(arg.key, args.at(count).key);
    EXPECT_EQ(arg.value, args.at(count++).value);
  }
  EXPECT_EQ(count, args.size());
  EXPECT_FALSE(Args(std::string_view(bytes).substr(0, 8)).Find<int64_t>("int"));
}

TEST(Chunk, DecodesAloneAndAGapLosesJustTheSpansThatEndedInIt) {
  ChunkEncoder encoder;
  encoder.StartSegment(kTrack, 0, 0);
  Begin(encoder, "outer", 10);
  Begin(encoder, "ends in the gap", 20);
  const Chunk first = encoder.Seal(25, 0);
  encoder.StartSegment(kTrack, 2, 10);
  Begin(encoder, "outer", 10);
  Span(encoder, "ends in the gap", 20, 30);
  Span(encoder, "inside the gap", 31, 32);
  const Chunk lost = encoder.Seal(35, 0);
  encoder.StartSegment(kTrack, 1, 10);
  Span(encoder, "outer", 10, 50);
  const Chunk last = encoder.Seal(55, 0);

  EXPECT_EQ(lost.header.events, 2U);
  EXPECT_THAT(Decode({first.bytes, last.bytes}).Counts(), ElementsAre(Pair("outer", 1)));
  EXPECT_THAT(Shapes(Decode({last.bytes})), ElementsAre(Shape{"outer", 10, 50, 40, 0}));
  const Collected cut = Decode({first.bytes});
  EXPECT_THAT(Shapes(cut),
              ElementsAre(Shape{"ends in the gap", 20, 25, 5, 1}, Shape{"outer", 10, 25, 10, 0}));
  EXPECT_TRUE(cut.Named("outer").event.cut_end);
}

TEST(Chunk, TheWindowCutsAndMarksSpansThatCrossIt) {
  ChunkEncoder encoder;
  encoder.StartSegment(kTrack, 0, 0);
  Span(encoder, "touches the start", 0, 100);
  Begin(encoder, "fills", 100);
  Span(encoder, "first", 100, 110);
  encoder.End(200);
  Span(encoder, "touches the end", 200, 300);
  const std::string chunk = encoder.Seal(300, 0).bytes;

  const Collected exact = Decode({chunk}, {.from_ns = 100, .to_ns = 200});
  EXPECT_THAT(Shapes(exact),
              ElementsAre(Shape{"first", 100, 110, 10, 1}, Shape{"fills", 100, 200, 90, 0}));
  EXPECT_FALSE(exact.Named("fills").event.cut());
  EXPECT_TRUE(exact.Named("first").event.starts_with_parent);

  const Collected slice = Decode({chunk}, {.origin_ns = 100, .from_ns = 5, .to_ns = 50});
  EXPECT_THAT(Shapes(slice),
              ElementsAre(Shape{"first", 5, 10, 5, 1}, Shape{"fills", 5, 50, 40, 0}));
  EXPECT_TRUE(slice.Named("fills").event.cut_start && slice.Named("fills").event.cut_end);
  EXPECT_FALSE(slice.Named("first").event.cut_end);
}

TEST(Chunk, ASpanOfAnotherCategoryLeavesItsChildrenToItsParent) {
  ChunkEncoder encoder;
  encoder.StartSegment(kTrack, 0, 0);
  Begin(encoder, "step", 0, Kind::kStep);
  Begin(encoder, "kernel", 10);
  Begin(encoder, "all_reduce", 20, Kind::kCollective);
  for (const int64_t ns : {50, 60, 100}) encoder.End(ns);
  EXPECT_THAT(Shapes(Decode({encoder.Seal(100, 0).bytes}, {.categories = kStepCategory})),
              ElementsAre(Shape{"all_reduce", 20, 50, 30, 1}, Shape{"step", 0, 100, 70, 0}));
}

void OffCpu(ChunkEncoder& encoder, std::string_view state, int64_t end_ns, int64_t duration_ns) {
  std::string args;
  AppendArg(args, {kDurationArg, duration_ns});
  encoder.Annotation(encoder.Intern({Kind::kOffCpu, state}), end_ns);
  encoder.AddArgs(Args(args));
}

TEST(Chunk, TimeOffTheCpuIsChargedToEverySpanAroundItAndCutByTheWindow) {
  ChunkEncoder encoder;
  encoder.StartSegment({1, 41, "main", /*scheduled=*/true}, 0, 0);
  Begin(encoder, "outer", 0);
  OffCpu(encoder, kPreemptedName, 30, 20);
  const Chunk first = encoder.Seal(35, 0);
  encoder.StartSegment({1, 41, "main", /*scheduled=*/true}, 1, 0);
  Begin(encoder, "outer", 0);
  Begin(encoder, "sleep", 40);
  OffCpu(encoder, kBlockedName, 140, 95);
  encoder.End(150);
  encoder.End(200);
  encoder.StartSegment({3, 42, "unwatched"}, 0, 0);
  Span(encoder, "unknown", 0, 10);
  const std::vector<std::string> chunks = {first.bytes, encoder.Seal(200, 0).bytes};
  const auto split = [](const testing::CollectedEvent& each) {
    return std::tuple(each.event.has_split, each.event.preempted_ns, each.event.blocked_ns);
  };

  EXPECT_EQ(first.header.events, 0U);
  const Collected whole = Decode(chunks);
  EXPECT_EQ(split(whole.Named("outer")), std::tuple(true, 20, 95));
  EXPECT_EQ(split(whole.Named("sleep")), std::tuple(true, 0, 95));
  EXPECT_EQ(split(whole.Named("unknown")), std::tuple(false, 0, 0));
  EXPECT_EQ(whole.Named(kBlockedName).parent, "sleep");
  EXPECT_EQ(split(Decode(chunks, {.from_ns = 25, .to_ns = 100}).Named("outer")),
            std::tuple(true, 5, 55));
}

TEST(Chunk, DamagedBytesAreRefusedOrGiveWellFormedEvents) {
  // Too small to be compressed, so that the damage reaches the ops themselves.
  ChunkEncoder encoder;
  encoder.StartSegment(kTrack, 0, 0);
  Begin(encoder, "a", 1000);
  encoder.AddArgs(Args("\x04\x01k\x01v"));
  Span(encoder, "b", 2000, 900'000);
  const std::vector<std::string> seeds = {encoder.Seal(1'000'000, 0).bytes,
                                          RandomTrace(1).chunks[0]};

  std::mt19937 random(seeds.size());
  DecodedChunk decoded;
  int refused = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string chunk = seeds[i % seeds.size()];
    for (int flips = 1 + (i % 3); flips > 0; --flips)
      chunk[random() % chunk.size()] = static_cast<char>(random());
    if (i % 7 == 0) chunk.resize(random() % chunk.size());
    ChunkDecoder decoder;
    refused += decoder.Decode(chunk, decoded).ok() ? 0 : 1;
    do {
      for (const Event& event : decoded.batch.events) {
        ASSERT_LT(event.name, decoded.batch.names.size());
        ASSERT_LT(event.track, decoded.batch.tracks.size());
        ASSERT_GE(event.duration_ns(), event.self_ns);
      }
    } while (decoder.Finish(decoded));
  }
  EXPECT_GT(refused, 0);
}

}  // namespace

}  // namespace profctl::trace
