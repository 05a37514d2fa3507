// The summary of captures with known contents, as its JSON and its text show it.

#include "analysis/summary/summary.h"

#include <algorithm>
#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/summary/summary_json.h"
#include "analysis/summary/summary_text.h"
#include "gmock/gmock.h"
#include "nlohmann/json.hpp"
#include "profctl/v1/capture_file.pb.h"
#include "tests/convert/export/export_fixture.h"
#include "trace/model/op_keys.h"

namespace profctl::trace {
namespace {

using analysis::GroupBy;
using analysis::SummaryOptions;
using ::nlohmann::json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

// These fields of each row, as compact JSON with single quotes.
std::string Columns(const json& rows, std::initializer_list<const char*> fields) {
  json table = json::array();
  for (const json& row : rows) {
    json& cells = table.emplace_back(json::array());
    for (const char* field : fields) cells.push_back(row.at(field));
  }
  std::string text = table.dump();
  std::ranges::replace(text, '"', '\'');
  return text;
}

class SummaryTest : public ExportFixture {
 protected:
  analysis::Summary Summarized(const SummaryOptions& options) {
    CaptureReader reader = CaptureReader::Open(Path("in.pctl")).value();
    return analysis::Summarize(reader, options).value();
  }

  json Json(const SummaryOptions& options = {}) {
    return json::parse(analysis::SummaryJson(Summarized(options), ""));
  }

  // With one space between cells, and without the verdict.
  std::string Text(const SummaryOptions& options = {}) {
    analysis::Summary summary = Summarized(options);
    summary.verdict = {};
    return absl::StrJoin(absl::StrSplit(analysis::SummaryText(summary, 15), ' ', absl::SkipEmpty()),
                         " ");
  }

  void RecordMatmuls() {
    for (const uint32_t worker : {0, 1}) {
      AddWorker(static_cast<int>(worker));
      Record(worker, [&](ChunkEncoder& chunk) {
        Begin(chunk, "forward", 0);
        Begin(chunk, "mm", 100,
              {{kInputArg, "f[2,3]"sv},
               {kInputArg, "f[3]"sv},
               {kModuleArg, "enc"sv},
               {kFlopsArg, uint64_t{400}}});
        AddSample(chunk, "gemm\nmain", 150);
        AddAllocation(chunk, 160, /*address=*/1, 64, /*in_use=*/64);
        AddAllocation(chunk, 170, /*address=*/1, -64, /*in_use=*/0);
        chunk.End(200);
        if (worker == 1) {
          AddSpan(chunk, "mm", 200, 600,
                  {{kInputArg, "f[9]"sv}, {kModuleArg, "dec"sv}, {kFlopsArg, uint64_t{100}}});
        }
        AddSample(chunk, "main", 700);
        chunk.End(1000);
      });
    }
    builder.Finish();
  }
};

TEST_F(SummaryTest, CountsEachKindWhereItBelongs) {
  AddWorker(0);
  Record(0, kScheduledThread, [](ChunkEncoder& chunk) {
    Begin(chunk, "verbose", 0, {}, Kind::kVerboseSpan);
    AddInstant(chunk, {Kind::kMarker, "saved"}, 1, {});
    AddInstant(chunk, {Kind::kCounter, "loss"}, 2, {{kValueArg, 1.0}});
    AddSample(chunk, "main", 3);
    AddAllocation(chunk, 4, /*address=*/1, 8, /*in_use=*/8);
    AddOffCpu(chunk, kBlockedName, 5, 6);
    chunk.End(10);
  });
  builder.Finish();
  EXPECT_EQ(Columns(Json()["workers"], {"spans", "instants", "samples"}), "[[1,2,1]]");
  EXPECT_EQ(Columns(Json()["ops"], {"name"}), "[['verbose']]");
}

TEST_F(SummaryTest, AWorkerThatOnlyLeftTheCpuIsIdle) {
  AddWorker(0);
  Record(0, kScheduledThread, [](ChunkEncoder& chunk) { AddOffCpu(chunk, kBlockedName, 0, 50); });
  builder.Finish();
  EXPECT_THAT(Json()["losses"].at(0).get<std::string>(),
              AllOf(HasSubstr("nothing was recorded"), HasSubstr("--sample")));
  EXPECT_THAT(Text(), HasSubstr("rank 0 was idle"));
}

TEST_F(SummaryTest, ALoopThatIsJoinedWhileItsBlockIsLiveStillHasItsPeak) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    AddAllocation(chunk, 1, /*address=*/1, -1000, /*in_use=*/-1000);
    Begin(chunk, "matmul", 2);
    AddAllocation(chunk, 3, /*address=*/1, 1000, /*in_use=*/0);
    chunk.End(4);
  });
  builder.Finish();
  const json allocators = Json()["workers"][0]["allocators"];
  EXPECT_EQ(Columns(allocators, {"peak_bytes", "peak_ns", "live_bytes"}), "[[1000,3,1000]]");
  EXPECT_EQ(Columns(allocators[0]["held_at_peak"], {"op", "bytes"}), "[['matmul',1000]]");
}

TEST_F(SummaryTest, SamplesAllocationsAndProcessCountersCountAsRecorded) {
  for (const int rank : {0, 1, 2}) AddWorker(rank);
  Record(0, [](ChunkEncoder& chunk) { AddSample(chunk, "main", 1); });
  Record(1, [](ChunkEncoder& chunk) { AddAllocation(chunk, 1, /*address=*/1, -8, /*in_use=*/-8); });
  Record(2, kProcess, [](ChunkEncoder& chunk) {
    AddInstant(chunk, {Kind::kProcessCounter, "cpu_ns"}, 100, {{kValueArg, 20.0}});
    AddInstant(chunk, {Kind::kProcessCounter, "resident_bytes"}, 100, {{kValueArg, 3e6}});
    AddInstant(chunk, {Kind::kProcessCounter, "cpu_ns"}, 200, {{kValueArg, 170.0}});
    AddInstant(chunk, {Kind::kProcessCounter, "resident_bytes"}, 200, {{kValueArg, 1e6}});
  });
  builder.Finish();
  const json summary = Json();
  EXPECT_EQ(summary["complete"], true);
  EXPECT_EQ(Columns(summary["workers"][1]["allocators"], {"peak_bytes", "peak_ns", "live_bytes"}),
            "[[8,null,0]]");
  EXPECT_EQ(Columns(summary["workers"][2]["process_counters"], {"name", "count", "first", "last"}),
            "[['cpu_ns',2,20.0,170.0],['resident_bytes',2,3000000.0,1000000.0]]");
  EXPECT_THAT(Text(), AllOf(Not(HasSubstr("idle")),
                            HasSubstr("process CPU most resident\nrank 2 150% 3.00 MB\n")));
}

TEST_F(SummaryTest, APlainCaptureShowsNoColumnOrTableWithoutData) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) { AddSpan(chunk, "work", 0, 10, {{kFlopsArg, "many"sv}}); });
  builder.Finish();
  EXPECT_THAT(Text(), ::testing::EndsWith("\n\nop count self total p50 p99 max most self time on\n"
                                          "work 1 10 ns 10 ns 10 ns 10 ns 10 ns rank 0 (100%)\n"));
  EXPECT_EQ(Columns(Json()["ops"], {"running_ns", "flops", "flops_per_second", "samples"}),
            "[[null,null,null,0]]");
}

TEST_F(SummaryTest, SplitsOpsAndStepsThreeWays) {
  AddWorker(0);
  Record(0, kScheduledThread, [](ChunkEncoder& chunk) {
    Begin(chunk, kStepName, 0, {}, Kind::kStep);
    Begin(chunk, "sleep", 0);
    AddOffCpu(chunk, kBlockedName, 100, 700);
    chunk.End(800);
    AddOffCpu(chunk, kPreemptedName, 850, 950);
    chunk.End(1000);
  });
  builder.Finish();
  const json summary = Json();
  EXPECT_EQ(Columns(summary["ops"], {"name", "running_ns", "preempted_ns", "blocked_ns"}),
            "[['sleep',200,0,600],['step',300,100,600]]");
  EXPECT_EQ(summary["workers"][0]["step_time"]["preempted_ns"], 100);
  EXPECT_THAT(Text(), AllOf(HasSubstr("\nrank 0 30% 10% 60%\n"), HasSubstr(" 25/0/75% ")));
}

TEST_F(SummaryTest, OpsHaveTheirFlopsAllocationsAndSamplesWhateverTheGrouping) {
  RecordMatmuls();
  const json ops = Json()["ops"];
  EXPECT_EQ(Columns(ops, {"name", "mean_ns", "flops", "allocated_bytes", "samples"}),
            "[['forward',1000,null,0,2],['mm',200,900,128,2]]");
  EXPECT_EQ(ops[1]["flops_per_second"], 1.5e9);
  EXPECT_THAT(Text(), HasSubstr(" 1.5 G 128 B 2 rank 1"));
  EXPECT_EQ(Json({.group_by = GroupBy::kShape})["ops"], ops);
  EXPECT_EQ(Json()["groups"], json::array());
}

TEST_F(SummaryTest, GroupsByShapeModuleAndRank) {
  RecordMatmuls();
  EXPECT_EQ(
      Columns(Json({.group_by = GroupBy::kShape})["groups"],
              {"name", "shapes", "count", "flops", "allocated_bytes", "samples"}),
      "[['forward',[],2,null,0,2],['mm',['f[9]'],1,100,0,0],['mm',['f[2,3]','f[3]'],2,800,128,2]]");
  EXPECT_EQ(
      Columns(Json({.group_by = GroupBy::kModule})["groups"], {"module", "self_ns", "samples"}),
      "[[null,1400,2],['dec',400,0],['enc',200,2]]");
  EXPECT_EQ(Columns(Json({GroupBy::kRank, analysis::SortBy::kCount})["groups"],
                    {"rank", "count", "self_ns", "flops"}),
            "[[1,3,1000,500],[0,2,1000,400]]");
  EXPECT_THAT(Text({.group_by = GroupBy::kShape}), HasSubstr("\nmm f[2,3] f[3] 2 200 ns"));
  EXPECT_THAT(Text({.group_by = GroupBy::kModule}), HasSubstr("\n(no module) 2 1.40 us"));
  EXPECT_THAT(Text({.group_by = GroupBy::kRank}), HasSubstr("\nrank 1 3 1.00 us"));
}

TEST_F(SummaryTest, SortsByEachColumn) {
  // Each op leads in the order that it is named after. The time inside is in a span of its own.
  struct Op {
    std::string name;
    std::vector<int64_t> durations;
    bool hollow = true;
  };
  const Op ops[] = {{"total", std::vector<int64_t>(10, 50)},
                    {"self", std::vector<int64_t>(6, 50), false},
                    {"mean", {60, 140}},
                    {"min", {80}},
                    {"max", {1, 1, 150}},
                    {"count", std::vector<int64_t>(20, 1)}};
  AddWorker(0);
  Record(0, [&](ChunkEncoder& chunk) {
    int64_t now_ns = 0;
    for (const Op& op : ops) {
      for (const int64_t duration_ns : op.durations) {
        Begin(chunk, op.name, now_ns);
        if (op.hollow) AddSpan(chunk, absl::StrCat(now_ns), now_ns, now_ns + (duration_ns / 2));
        chunk.End(now_ns += duration_ns);
      }
    }
  });
  builder.Finish();
  for (const Op& op : ops) {
    EXPECT_EQ(Json(analysis::ParseSummaryOptions("op", op.name).value())["ops"][0]["name"],
              op.name);
  }
  EXPECT_THAT(Text({.sort = analysis::SortBy::kMean}), HasSubstr("total mean p50"));
  EXPECT_THAT(analysis::ParseSummaryOptions("op", "size").status().message(),
              HasSubstr("--sort: 'size'"));
}

TEST_F(SummaryTest, CountsFunctionsOnceInAStackAndNamesTheirSpan) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    Begin(chunk, "sort", 0);
    for (const int time_ns : {1, 2, 3}) AddSample(chunk, "split\nsplit\nmain", time_ns);
    chunk.End(5);
    AddSample(chunk, "split\n[incomplete]", 6);
    AddSample(chunk, "idle\x1b\nmain", 7);
  });
  builder.Finish();
  EXPECT_EQ(Columns(Json()["functions"], {"name", "self_samples", "total_samples", "span"}),
            R"([['split',4,4,'sort'],['idle\u001b',1,1,null],['main',0,4,'sort']])");
  EXPECT_THAT(Text(), ::testing::EndsWith("\nsplit 4 80% 80% sort (75%)\nidle\\x1b 1 20% 20%\n"));
}

TEST_F(SummaryTest, WeighsSamplesByTheTimeThatTheyStandFor) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    for (const int time_ns : {1, 2}) AddSample(chunk, "often\nmain", time_ns);
    AddInstant(chunk, {trace::Kind::kSample, "merged\nmain"}, 3,
               {{trace::kDurationArg, int64_t{80}}});
  });
  builder.Finish();
  EXPECT_EQ(Columns(Json()["functions"], {"name", "self_samples", "self_ns", "total_ns"}),
            "[['merged',1,80,80],['often',2,20,20],['main',0,0,100]]");
  EXPECT_THAT(Text(), ::testing::EndsWith("\nmerged 1 80% 80%\noften 2 20% 20%\n"));
}

TEST_F(SummaryTest, ThePeakAndItsHoldersEqualAPlainCountOverThreadsThatComeOutOfOrder) {
  struct Use {
    int64_t time_ns;
    uint64_t address;
    int64_t bytes;
    int64_t in_use;
    std::string op;
  };
  std::vector<Use> threads[3];
  std::map<uint64_t, Use> live;
  for (uint64_t address = 0; address < 8; ++address)
    live[address] = {.bytes = 100};  // From before.
  std::map<uint64_t, Use> at_peak;
  Use peak{};
  int64_t in_use = 0;
  int64_t older = 0;
  int64_t total = 0;
  std::mt19937 random(::testing::UnitTest::GetInstance()->random_seed());
  for (int64_t time_ns = 1; time_ns < 5000; ++time_ns) {
    Use use{.time_ns = time_ns, .address = random() % 64, .op = absl::StrCat("op", random() % 4)};
    const auto freed = live.extract(use.address);
    use.bytes = freed ? -freed.mapped().bytes : static_cast<int64_t>(1 + (random() % 1000));
    use.in_use = in_use += use.bytes;
    total += std::max<int64_t>(use.bytes, 0);
    older = std::max(older, -in_use);
    if (!freed) live[use.address] = use;
    if (in_use > peak.in_use) std::tie(peak, at_peak) = std::tie(use, live);
    threads[random() % 3].push_back(use);
  }
  AddWorker(0);
  for (uint32_t i = 0; i < 3; ++i) {
    Record(0, {.id = i + 1, .tid = i + 1}, [&](ChunkEncoder& chunk) {
      for (const Use& use : threads[i]) {
        Begin(chunk, use.op, use.time_ns);
        AddAllocation(chunk, use.time_ns, use.address, use.bytes, use.in_use);
        chunk.End(use.time_ns);
      }
    });
  }
  builder.Finish();

  const json allocators = Json()["workers"][0]["allocators"];
  EXPECT_EQ(Columns(allocators, {"total_bytes", "peak_bytes", "peak_ns", "live_bytes"}),
            absl::StrCat("[[", total, ",", older + peak.in_use, ",", peak.time_ns, ",",
                         older + in_use, "]]"));
  std::map<std::string, int64_t> expected;
  for (const auto& [address, use] : at_peak) expected[use.op] += use.bytes;
  expected.erase("");
  std::map<std::string, int64_t> held;
  for (const json& holder : allocators[0]["held_at_peak"]) held[holder["op"]] = holder["bytes"];
  EXPECT_EQ(held, expected);
}

TEST_F(SummaryTest, TiedTimesAndRacingThreadsKeepThePeakAndTheLiveBytesExact) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    AddAllocation(chunk, 10, /*address=*/1, 5, /*in_use=*/5);
    Begin(chunk, "temporary", 10);
    AddAllocation(chunk, 10, /*address=*/2, 100, /*in_use=*/105);
    AddAllocation(chunk, 10, /*address=*/2, -100, /*in_use=*/5);
    chunk.End(10);
    AddAllocation(chunk, 31, /*address=*/3, 1, /*in_use=*/6);  // Counted first, and timed last.
  });
  Record(0, kScheduledThread,
         [](ChunkEncoder& chunk) { AddAllocation(chunk, 30, /*address=*/4, 2, /*in_use=*/8); });
  builder.Finish();
  EXPECT_THAT(Text(),
              HasSubstr("\ncpu rank 0 108 B 8 B 105 B 10 ns temporary 100 B, (no span) 5 B\n"));
}

TEST_F(SummaryTest, TellsASourcesNoteOnceForTheWorkersThatShareIt) {
  for (const uint32_t worker : {0, 1, 2}) {
    AddWorker(static_cast<int>(worker));
    v1::WorkerRecord record;
    v1::Source& source = *record.add_sources();
    source.set_name("sample");
    source.set_method(worker < 2 ? "timer" : "perf_events");
    if (worker < 2) source.set_note("perf events are forbidden");
    builder.writer().WriteWorker(worker, record);
    Record(worker, [](ChunkEncoder& chunk) { AddSample(chunk, "main", 1); });
  }
  builder.Finish();
  EXPECT_THAT(Text(), ::testing::EndsWith(
                          "\n\nNote: sample on ranks 0 and 1: perf events are forbidden\n"));
  EXPECT_EQ(Columns(Json()["workers"][2]["sources"], {"name", "method", "note"}),
            "[['sample','perf_events','']]");
}

}  // namespace
}  // namespace profctl::trace
