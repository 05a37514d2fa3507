// A worker sends a little that would cost a lot. The healthy worker beside it keeps its results.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/summary/summary.h"
#include "profctl/v1/capture_file.pb.h"
#include "tests/support/capture_builder.h"
#include "trace/model/gpu.h"
#include "trace/model/limits.h"

namespace profctl::analysis {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using trace::ChunkEncoder;
using trace::Kind;

constexpr int64_t kEndNs = 1'000'000'000;
constexpr uint32_t kHostile = 0;
constexpr uint32_t kHealthy = 1;

// A line of /proc/self/status.
int64_t MemoryMib(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != key;) {
  }
  int64_t kib = 0;
  status >> kib;
  return kib >> 10;
}

class HostileWorkerTest : public ::testing::Test {
 protected:
  HostileWorkerTest() {
    builder.AddWorker(kHostile, 0, kEndNs);
    builder.AddWorker(kHealthy, 0, kEndNs);
  }

  void Send(absl::FunctionRef<void(ChunkEncoder&)> fill, uint64_t track = 1) {
    builder.AddChunk(kHostile, kEndNs, [&](ChunkEncoder& chunk) {
      chunk.StartSegment({track, 41, "main"}, 0, 0);
      fill(chunk);
    });
  }

  void Send(const v1::WorkerRecord& record) { builder.writer().WriteWorker(kHostile, record); }

  static void Span(ChunkEncoder& chunk, const trace::Name& name, int64_t ns = 1) {
    chunk.Begin(chunk.Intern(name), ns);
    chunk.End(ns);
  }

  // The healthy worker's events come last, after whatever room the other could take.
  Summary Finish() {
    builder.AddChunk(kHealthy, kEndNs, [](ChunkEncoder& chunk) {
      chunk.StartSegment({1, 41, "main"}, 0, 0);
      chunk.Begin(chunk.Intern({Kind::kSpan, "healthy"}), 100);
      chunk.Instant(chunk.Intern({Kind::kSample, "healthy_function"}), 200);
      chunk.End(400);
    });
    builder.Finish();
    malloc_trim(0);
    std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
    [[maybe_unused]] const int64_t before_mib = MemoryMib("VmHWM:");
    trace::CaptureReader reader = trace::CaptureReader::Open(path).value();
    Summary summary = Summarize(reader).value();
#ifndef __SANITIZE_ADDRESS__
    EXPECT_LT(MemoryMib("VmHWM:") - before_mib, 256);
#endif
    EXPECT_EQ(summary.info.damage, "");
    EXPECT_EQ(summary.workers[kHealthy].spans, 1U);
    EXPECT_EQ(std::ranges::count_if(summary.ops,
                                    [](const GroupRow& row) {
                                      return row.times.name == "healthy" &&
                                             row.times.total_ns == 300;
                                    }),
              1);
    EXPECT_EQ(std::ranges::count(summary.functions, "healthy_function", &FunctionRow::name), 1);
    return summary;
  }

  const std::string path = ::testing::TempDir() + "/hostile.pctl";
  const std::string huge = std::string(400'000, 'x');
  testing::CaptureBuilder builder{path};
};

auto IsOnly(const char* words) { return ElementsAre(AllOf(HasSubstr("rank 0"), HasSubstr(words))); }

TEST_F(HostileWorkerTest, LeavesSpansWithAHugeNameOpenOnManyTracks) {
  Send([&](ChunkEncoder& chunk) {
    const uint32_t name = chunk.Intern({Kind::kSpan, huge});
    for (uint64_t track = 2; track < 500; ++track) {
      chunk.StartSegment({track, 41, ""}, 0, 0);
      for (size_t depth = 0; depth < trace::kMaxDepth; ++depth) chunk.Begin(name, 1);
    }
  });
  EXPECT_THAT(Finish().losses, IsOnly("1 chunks are malformed"));
}

TEST_F(HostileWorkerTest, LeavesMoreOpenWithEveryChunk) {
  for (uint64_t track = 1; track <= 40; ++track) {
    Send(
        [&](ChunkEncoder& chunk) {
          const uint32_t name = chunk.Intern({Kind::kSpan, huge});
          for (int depth = 0; depth < 25; ++depth) chunk.Begin(name, 1);
        },
        track);
  }
  EXPECT_THAT(Finish().losses, IsOnly("chunks are malformed"));
}

TEST_F(HostileWorkerTest, CopiesAHugeDetailIntoEverySpan) {
  std::string args;
  trace::AppendArg(args, {trace::kOutwardArg, uint64_t{0}});
  Send([&](ChunkEncoder& chunk) {
    const uint32_t detail = chunk.Intern({Kind::kDetail, huge});
    for (int i = 0; i < 20'000; ++i) {
      chunk.Begin(chunk.Intern({Kind::kSpan, "a"}), 1);
      chunk.Annotation(detail, 1);
      chunk.AddArgs(trace::Args(args));
      chunk.End(1);
    }
  });
  EXPECT_THAT(Finish().losses, IsOnly("1 chunks are malformed"));
}

TEST_F(HostileWorkerTest, RepeatsAHugeName) {
  Send([&](ChunkEncoder& chunk) {
    const uint32_t name = chunk.Intern({Kind::kMarker, huge});
    for (int i = 0; i < 200'000; ++i) chunk.Instant(name, 1);
  });
  EXPECT_THAT(Finish().losses, IsOnly("4096 times their size"));
}

TEST_F(HostileWorkerTest, SendsChunksThatUnpackToGigabytes) {
  ChunkEncoder encoder;
  encoder.StartSegment({1, 41, "main"}, 0, 0);
  for (int i = 0; i < 200'000; ++i) Span(encoder, {Kind::kSpan, "a"});
  const std::string chunk = encoder.Seal(1, 0).bytes;
  ASSERT_LT(chunk.size(), 1000U);
  for (int i = 0; i < 10'000; ++i) builder.writer().WriteChunk(kHostile, chunk);
  const Summary summary = Finish();
  EXPECT_THAT(summary.losses, IsOnly("4096 times their size"));
  EXPECT_GT(summary.workers[kHostile].spans, 0U);
  EXPECT_LT(summary.workers[kHostile].spans, 10'000'000U);
}

TEST_F(HostileWorkerTest, HasManyHugeNames) {
  constexpr Kind kKept[] = {Kind::kSpan, Kind::kSample, Kind::kAllocation, Kind::kGpuKernel};
  for (int i = 0; i < 1000; ++i) {
    Send([&](ChunkEncoder& chunk) {
      const std::string text = absl::StrCat(i, huge);
      const trace::Name name{kKept[i % std::size(kKept)], text};
      trace::IsInstant(name.kind) ? chunk.Instant(chunk.Intern(name), 1) : Span(chunk, name);
    });
  }
  const Summary summary = Finish();
  EXPECT_THAT(summary.losses, IsEmpty());
  EXPECT_THAT(summary.notes, IsOnly("[other names]"));
  EXPECT_EQ(summary.workers[kHostile].spans, 500U);
  EXPECT_EQ(summary.workers[kHostile].samples, 250U);
}

TEST_F(HostileWorkerTest, HasANameForEverySpanFunctionCounterAndAllocator) {
  std::string value;
  trace::AppendArg(value, {trace::kValueArg, 1.0});
  for (int first = 0; first < 110'000; first += 5000) {
    Send([&](ChunkEncoder& chunk) {
      for (int i = first; i < first + 5000; ++i) {
        const std::string text = absl::StrCat(i);
        Span(chunk, {Kind::kSpan, text});
        for (const Kind kind : {Kind::kSample, Kind::kAllocation, Kind::kProcessCounter}) {
          chunk.Instant(chunk.Intern({kind, text}), 1);
        }
        chunk.AddArgs(trace::Args(value));
      }
    });
  }
  const Summary summary = Finish();
  EXPECT_THAT(summary.notes, IsOnly("[other names]"));
  EXPECT_EQ(summary.workers[kHostile].spans, 110'000U);
  EXPECT_EQ(summary.ops.size(), 90'002U);
  EXPECT_EQ(summary.functions.size(), 90'002U);
  EXPECT_EQ(summary.workers[kHostile].process_counters.size(), 1025U);
  EXPECT_EQ(summary.workers[kHostile].allocators.size(), 65U);
}

TEST_F(HostileWorkerTest, FillsTheVerdictsMemoryWithStepsAtOnce) {
  const auto add_steps = [](ChunkEncoder& chunk, int64_t first, int64_t count, int64_t ns) {
    for (int64_t step = first; step < first + count; ++step) {
      std::string args;
      trace::AppendArg(args, {trace::kStepArg, step});
      chunk.Begin(chunk.Intern({Kind::kStep, trace::kStepName}), 1 + (step * ns));
      chunk.AddArgs(trace::Args(args));
      chunk.End((step + 1) * ns);
    }
  };
  for (int64_t first = 0; first < 300'000; first += 30'000) {
    Send([&](ChunkEncoder& chunk) { add_steps(chunk, first, 30'000, 2); });
  }
  builder.AddWorker(2, 0, kEndNs);
  builder.AddChunk(2, kEndNs, [&](ChunkEncoder& chunk) {
    chunk.StartSegment({1, 41, "main"}, 0, 0);
    add_steps(chunk, 0, 20, 10'000'000);
  });
  const Verdict verdict = Finish().verdict;
  EXPECT_EQ(verdict.workers[2].steps.size(), 20U);
  EXPECT_THAT(verdict.caveats, Contains(HasSubstr("too few steps of ranks 0")));
}

TEST_F(HostileWorkerTest, HasEveryGpu) {
  Send([](ChunkEncoder& chunk) {
    for (uint16_t device = 0; device < 30'000; ++device) {
      chunk.StartSegment({trace::GpuStream{device}.TrackId()}, 0, 0);
      Span(chunk, {Kind::kGpuKernel, "kernel"});
    }
  });
  const Summary summary = Finish();
  ASSERT_EQ(summary.workers[kHostile].gpus.size(), 256U);
  EXPECT_EQ(summary.workers[kHostile].gpus.back().kernels, 30'000U - 255);
}

TEST_F(HostileWorkerTest, ListsMillionsOfThreadsAndSources) {
  v1::WorkerRecord threads;
  v1::WorkerRecord sources;
  for (int i = 0; i < 100'000; ++i) {
    threads.add_threads();
    sources.add_sources()->set_name(absl::StrCat(i));
  }
  Send(sources);
  for (int i = 0; i < 20; ++i) Send(threads);
  v1::WorkerRecord last;
  last.mutable_worker()->set_role("heard");
  Send(last);
  const Summary summary = Finish();
  EXPECT_THAT(summary.losses, IsOnly("some of its description"));
  EXPECT_EQ(summary.info.workers[kHostile].threads.size(), 100'000U);
  EXPECT_EQ(summary.info.workers[kHostile].sources.size(), 256U);
  EXPECT_EQ(summary.info.workers[kHostile].role, "heard");
}

TEST_F(HostileWorkerTest, SendsMoreThanARecordHolds) {
  v1::WorkerRecord record;
  record.mutable_worker()->set_role(std::string(trace::kMaxPayloadBytes, 'x'));
  Send(record);
  builder.writer().WriteChunk(kHostile, std::string(trace::kMaxPayloadBytes + 1, 'x'));
  EXPECT_THAT(Finish().losses, ElementsAre(HasSubstr("rank 0: 1 chunks are malformed"),
                                           HasSubstr("rank 0: some of its description")));
}

TEST_F(HostileWorkerTest, ClaimsToHaveStartedDecadesAgo) {
  v1::WorkerRecord record;
  record.set_start_ns(1 - trace::kMaxTimeNs);
  Send(record);
  const Summary summary = Finish();
  EXPECT_THAT(summary.losses, IsOnly("years from the capture's"));
  EXPECT_EQ(summary.info.duration_ns, kEndNs);
}

TEST_F(HostileWorkerTest, HasAClockThatRunsSoFastThatRoundingTurnsItBack) {
  constexpr int64_t kFarNs = int64_t{1} << 60;
  builder.writer().WritePings(kHostile, {{{2 * kEndNs, 2 * kEndNs, kFarNs}}});
  v1::WorkerRecord record;
  record.set_end_ns(kFarNs);
  Send(record);
  Send([](ChunkEncoder& chunk) {
    for (int64_t ns = kFarNs / 2; ns < (kFarNs / 2) + 200'000; ns += 100) {
      chunk.Begin(chunk.Intern({Kind::kSpan, "a"}), ns);
      chunk.End(ns + 50);
    }
  });
  const Summary summary = Finish();
  EXPECT_EQ(summary.workers[kHostile].spans, 2000U);
  for (const GroupRow& op : summary.ops) EXPECT_GE(op.times.min_ns, 0);
}

TEST(HostileFileTest, ManyJobsWithHugeWorldsAndManyWantedRanksCostLittle) {
  constexpr int32_t kWorld = 1 << 20;
  trace::CaptureInfo info;
  for (int job = 0; job < 4096; ++job) {
    info.workers.push_back({.job = absl::StrCat(job), .rank = 0, .world_size = kWorld});
  }
  info.workers.push_back({.rank = std::numeric_limits<int32_t>::max(), .world_size = kWorld});
  EXPECT_EQ(trace::ListAbsentRanks(info.workers).size(), size_t{kWorld});
  info.workers.resize(1);
  for (int32_t rank = kWorld - 1; rank > 2; rank -= 2) info.wanted_ranks.push_back({rank, rank});
  info.wanted_ranks.push_back({1, 6});
  EXPECT_THAT(trace::ListLosses(info), Contains(HasSubstr(": 1-7, 9, 11, ")));
}

}  // namespace

}  // namespace profctl::analysis
