// The Chrome JSON and CSV exports.

#include <limits>
#include <vector>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "nlohmann/json.hpp"
#include "tests/convert/export/export_fixture.h"

namespace profctl::trace {
namespace {

using ::nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

class ChromeTest : public ExportFixture {
 protected:
  // The records whose `key` has this value. Parsing throws on anything but strict JSON.
  std::vector<json> Records(const std::string& key, const std::string& value,
                            const Selection& selection = {}) {
    const json document = json::parse(Exported("chrome", selection));
    std::vector<json> records;
    for (const json& record : document.at("traceEvents")) {
      if (record.value(key, "") == value) records.push_back(record);
    }
    return records;
  }
};

TEST_F(ChromeTest, ACaptureWithNoWorkersIsStillJson) {
  builder.Finish();
  EXPECT_THAT(json::parse(Exported("chrome")).at("traceEvents"), IsEmpty());
}

TEST_F(ChromeTest, PrintsExactNanosecondsADayIn) {
  constexpr int64_t kDayNs = 86'400'000'000'000;
  builder.AddWorker(0, 0, 2 * kDayNs);
  Record(0, [](ChunkEncoder& chunk) { AddSpan(chunk, "tiny", kDayNs + 7, kDayNs + 57); });
  builder.Finish();
  EXPECT_THAT(Exported("chrome"), HasSubstr(R"("ts":86400000000.007,"dur":0.050})"));
}

TEST_F(ChromeTest, WorkersThatShareAPidAndATidStayApart) {
  for (const uint32_t worker : {0, 1}) {
    AddWorker(/*rank=*/5 - static_cast<int>(worker));
    Record(worker, [](ChunkEncoder& chunk) { AddSpan(chunk, "work", 10, 20); });
  }
  builder.Finish();
  const std::vector<json> processes = Records("name", "process_name");
  const std::vector<json> spans = Records("ph", "X");
  ASSERT_EQ(processes.size(), 2);
  ASSERT_EQ(spans.size(), 2);
  EXPECT_EQ(processes[0]["args"]["name"], "rank 5 (host0, pid 41)");
  EXPECT_EQ(processes[1]["args"]["name"], "rank 4 (host1, pid 41)");
  EXPECT_EQ(spans[1]["pid"], processes[1]["pid"]);
  EXPECT_NE(spans[0]["pid"], spans[1]["pid"]);
  EXPECT_NE(spans[0]["tid"], spans[1]["tid"]);
  EXPECT_THAT(Records("name", "process_name", {.workers = {1}}), ElementsAre(processes[1]));
}

TEST_F(ChromeTest, ArgumentsKeepTheirValues) {
  using Real = std::numeric_limits<double>;
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    AddSpan(chunk, "args", 10, 20,
            {{"n", int64_t{-3}},
             {"n#2", true},
             {"n", 2.0},
             {"cut", "mine"sv},
             {"min", std::numeric_limits<int64_t>::min()},
             {"max", std::numeric_limits<uint64_t>::max()},
             {"nan", Real::quiet_NaN()},
             {"inf", -Real::infinity()},
             {"tenth", 0.1},
             {"\"\xff", "a\n\0\xc0"sv}});
  });
  builder.Finish();
  const json args = Records("ph", "X", {.from_ns = 15}).at(0).at("args");
  EXPECT_EQ(args, json::parse(R"({
      "cut": "start", "n": -3, "n#2": true, "n#2#2": 2.0, "cut#2": "mine",
      "min": "-9223372036854775808", "max": "18446744073709551615",
      "nan": "NaN", "inf": "-Infinity", "tenth": 0.1, "\"\\xff": "a\n\u0000\\xc0"})"));
  EXPECT_TRUE(args["n#2#2"].is_number_float());
}

TEST_F(ChromeTest, EveryByteInANameIsAccepted) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    for (int i = 0; i < 256; ++i) AddSpan(chunk, std::string(1, static_cast<char>(i)), i, i + 1);
  });
  builder.Finish();
  const std::vector<json> spans = Records("ph", "X");
  ASSERT_EQ(spans.size(), 256);
  for (int i = 0; i < 128; ++i) EXPECT_EQ(spans[i]["name"], std::string(1, static_cast<char>(i)));
  EXPECT_EQ(spans[255]["name"], "\\xff");
}

TEST_F(ChromeTest, WritesCountersAndMarkers) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    chunk.Instant(chunk.Intern({Kind::kCounter, "loss"}), 1000);
    AddArgs(chunk, {{kValueArg, 0.25}});
    chunk.Instant(chunk.Intern({Kind::kMarker, "saved"}), 2000);
  });
  builder.Finish();
  EXPECT_THAT(Records("ph", "X"), IsEmpty());
  EXPECT_EQ(Records("ph", "C").at(0)["args"]["value"], 0.25);
  EXPECT_EQ(Records("ph", "i").at(0)["name"], "saved");
}

TEST_F(ChromeTest, OnlySpansAreCompleteEventsAndTheirSplitIsOutsideTheirArguments) {
  AddWorker(0);
  Record(0, kScheduledThread, [](ChunkEncoder& chunk) {
    Begin(chunk, "load", 1000, {{"n", int64_t{1}}});
    AddOffCpu(chunk, kBlockedName, 2000, 5000);
    AddOffCpu(chunk, kPreemptedName, 5000, 6000);
    AddSample(chunk, "read\nmain", 7000);
    AddAllocation(chunk, 8000, /*address=*/1, /*bytes=*/64, /*in_use=*/96);
    chunk.End(11'000);
  });
  Record(0, kProcess, [](ChunkEncoder& chunk) {
    AddInstant(chunk, {Kind::kProcessCounter, "cpu_ns"}, 9000, {{kValueArg, 5.0}});
  });
  builder.Finish();
  const std::vector<json> spans = Records("ph", "X");
  ASSERT_EQ(spans.size(), 1);
  EXPECT_EQ(spans[0]["args"], json({{"n", 1}}));
  EXPECT_EQ(json({spans[0]["tdur"], spans[0]["preempted"], spans[0]["blocked"]}), json({6, 1, 3}));
  json edges;
  for (const json& edge : Records("cat", "off_cpu", {.from_ns = 3000})) {
    edges.push_back({edge["ph"], edge["name"], edge["ts"]});
  }
  EXPECT_EQ(edges, json::parse(R"([["b", "blocked", 3], ["e", "blocked", 5],
                                   ["b", "preempted", 5], ["e", "preempted", 6]])"));
  EXPECT_EQ(Records("name", "read").at(0)["args"]["stack"], "read\nmain");
  EXPECT_EQ(Records("name", "cpu bytes in use").at(0)["args"], json({{"value", 96}}));
  EXPECT_EQ(Records("name", "cpu_ns").at(0)["ph"], "C");
  EXPECT_EQ(Records("name", "thread_name").size(), 1);
}

TEST_F(ChromeTest, AnEstimateSplitsItsSpanAndHasNoPlaceInTime) {
  AddWorker(0);
  Record(0, [](ChunkEncoder& chunk) {
    Begin(chunk, kStepName, 1000, {}, Kind::kStep);
    AddInstant(chunk, {Kind::kOffCpu, kBlockedName}, 9000,
               {{kDurationArg, int64_t{2000}}, {kEstimatedArg, true}});
    chunk.End(9000);
  });
  builder.Finish();
  EXPECT_EQ(Records("ph", "X").at(0)["tdur"], 6);
  EXPECT_THAT(Records("cat", "off_cpu"), IsEmpty());
}

TEST_F(ChromeTest, CarriesLossesThatOnlyReadingFinds) {
  AddWorker(0);
  builder.writer().WriteChunk(0, "not a chunk");
  builder.Finish();
  constexpr std::string_view kLoss = "rank 0: 1 chunks are malformed and were skipped";
  EXPECT_EQ(json::parse(Exported("chrome"))["otherData"]["losses"], json::array({kLoss}));
  EXPECT_EQ(Records("cat", "loss").at(0)["name"], kLoss);
}

class CsvTest : public ExportFixture {
 protected:
  std::vector<std::string> Rows(const Selection& selection = {}) {
    return absl::StrSplit(Exported("csv", selection), "\r\n");
  }
};

TEST_F(CsvTest, HasARowForEachEvent) {
  AddWorker(3);
  AddWorker(/*rank=*/-1);
  Record(0, [](ChunkEncoder& chunk) {
    chunk.Begin(chunk.Intern({Kind::kStep, kStepName}), 100);
    AddArgs(chunk, {{kStepArg, int64_t{7}}});
    AddSpan(chunk, "forward", 200, 250);
    chunk.End(900);
  });
  Record(1, [](ChunkEncoder& chunk) { chunk.Instant(chunk.Intern({Kind::kMarker, "saved"}), 5); });
  builder.Finish();
  EXPECT_THAT(
      Rows({.to_ns = 500}),
      ElementsAre("rank,worker,thread,kind,name,start_ns,duration_ns,self_ns,depth,cut,args,"
                  "parent,running_ns,preempted_ns,blocked_ns",
                  "3,host0:7470,main (tid 41),span,forward,200,50,50,1,,,step,,,",
                  R"(3,host0:7470,main (tid 41),step,step,100,400,350,0,end,"{""step"":7}",,,,)",
                  ",host1:7470,main (tid 41),marker,saved,5,0,0,0,,,,,,", ""));
}

TEST_F(CsvTest, HasTheSplitSamplesAndProcessCounters) {
  AddWorker(0);
  Record(0, kScheduledThread, [](ChunkEncoder& chunk) {
    Begin(chunk, "=load", 100);
    AddOffCpu(chunk, kBlockedName, 200, 500);
    AddSample(chunk, "read\nmain", 700);
    chunk.End(1100);
  });
  Record(0, kProcess, [](ChunkEncoder& chunk) {
    AddInstant(chunk, {Kind::kProcessCounter, "cpu_ns"}, 900, {{kValueArg, 5.0}});
  });
  builder.Finish();
  const std::string loader = "0,host0:7470,loader (tid 42),";
  EXPECT_THAT(
      Rows(),
      ElementsAre(
          ::testing::_, loader + R"(off_cpu,blocked,500,0,0,1,,"{""duration_ns"":300}",'=load,,,)",
          loader + "sample,\"read\nmain\"" + R"(,700,0,0,1,,"{""duration_ns"":10}",'=load,,,)",
          loader + "span,'=load,100,1000,1000,0,,,,700,0,300",
          R"(0,host0:7470,process,process_counter,cpu_ns,900,0,0,0,,"{""value"":5.0}",,,,)", ""));
}

TEST_F(CsvTest, UsersTextStaysText) {
  const std::vector<std::pair<std::string_view, std::string>> cells = {
      {"a,b", "\"a,b\""},
      {"a\"b", R"("a""b")"},
      {"a\nb", "\"a\nb\""},
      {"a\0b"sv, "a\\x00b"},
      {"\xff", "\\xff"},
      {"=1+1", "'=1+1"},
      {"+1", "'+1"},
      {"-1", "'-1"},
      {"@a", "'@a"},
      {"\ta", "\"'\ta\""},
      {"\ra", "\"'\ra\""},
      {"'a", "''a"},
      {"a=b", "a=b"},
      {"a;=1", "\"a;=1\""},
      {"  =1", "'  =1"},
      {"\n @a", "\"'\n @a\""},
      {" a", " a"},
      {"\u00a0=1", "'\u00a0=1"},
      {"a\x1b[2J", R"('a\u001b[2J)"},
      {"a\xc2\x9b", R"('a\u009b)"},
      {R"(a\u001b)", R"(a\u001b)"},
      {R"(=\u001b)", R"('=\u005cu001b)"}};
  AddWorker(0);
  Record(0, [&](ChunkEncoder& chunk) {
    for (const auto& [name, cell] : cells) AddSpan(chunk, name, 1, 1);
  });
  builder.Finish();
  const std::vector<std::string> rows = Rows();
  ASSERT_EQ(rows.size(), cells.size() + 2);
  for (size_t i = 0; i < cells.size(); ++i) {
    EXPECT_EQ(rows[i + 1], "0,host0:7470,main (tid 41),span," + cells[i].second + ",1,0,0,0,,,,,,");
  }
}

}  // namespace
}  // namespace profctl::trace
