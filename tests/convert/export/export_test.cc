// What holds for every format, and the order of tied records. tests/readers checks the Perfetto
// format's contents with Perfetto itself.

#include <malloc.h>
#include <zlib.h>

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "convert/export/timeline_tracks.h"
#include "gmock/gmock.h"
#include "tests/convert/export/export_fixture.h"

namespace profctl::trace {
namespace {

using ::testing::HasSubstr;

// Empty unless the file is a whole gzip stream.
std::string Gunzip(const std::string& path) {
  gzFile file = gzopen(path.c_str(), "rb");
  std::string bytes;
  char part[4096];
  for (int size = 0; (size = gzread(file, part, sizeof(part))) > 0;) bytes.append(part, size);
  const bool gzipped = gzdirect(file) == 0;
  return gzclose(file) == Z_OK && gzipped ? bytes : "";
}

// A line of /proc/self/status, in bytes.
int64_t MemoryStatus(const std::string& key) {
  const std::string status = ReadFile("/proc/self/status");
  return std::stoll(status.substr(status.find(key) + key.size())) << 10;
}

class EveryFormatTest : public ExportFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  // Each span and counter has a name of its own.
  void RecordDistinctNames(int chunks) {
    AddWorker(0);
    int64_t now_ns = 0;
    for (int i = 0; i < chunks; ++i) {
      Record(0, [&](ChunkEncoder& chunk) {
        for (int j = 0; j < 4000; ++j, now_ns += 100) {
          const std::string name = absl::StrCat(std::string(64, 'n'), now_ns);
          AddSpan(chunk, name, now_ns, now_ns + 50);
          chunk.Instant(chunk.Intern({Kind::kCounter, name}), now_ns + 60);
          AddArgs(chunk, {{kValueArg, 1.0}});
        }
      });
    }
    builder.Finish();
  }
};

TEST_P(EveryFormatTest, GzipsByTheName) {
  RecordDistinctNames(/*chunks=*/4);
  ASSERT_EQ(ExportTo(Path("out.gz"), GetParam()), absl::OkStatus());
  const std::string plain = Exported(GetParam());
  EXPECT_GT(plain.size(), 100'000);
  EXPECT_TRUE(Gunzip(Path("out.gz")) == plain);
}

TEST_P(EveryFormatTest, WritesStandardOutputForADash) {
  RecordDistinctNames(/*chunks=*/1);
  ::testing::internal::CaptureStdout();
  const absl::Status exported = ExportTo("-", GetParam());
  EXPECT_TRUE(::testing::internal::GetCapturedStdout() == Exported(GetParam()));
  EXPECT_EQ(exported, absl::OkStatus());
}

TEST_P(EveryFormatTest, NamesAPathThatCannotBeWritten) {
  RecordDistinctNames(/*chunks=*/1);
  EXPECT_THAT(ExportTo(Path("no/out"), GetParam()).message(),
              HasSubstr("cannot write " + Path("no/out")));
}

TEST_P(EveryFormatTest, ReportsAFullDisk) {
  RecordDistinctNames(/*chunks=*/1);
  EXPECT_THAT(ExportTo("/dev/full", GetParam()).message(), HasSubstr("No space left"));
}

TEST_P(EveryFormatTest, AFailureLeavesTheOldFileAndNothingElse) {
  RecordDistinctNames(/*chunks=*/40);
  std::ofstream(Path("out")) << "old";
  CaptureReader reader = CaptureReader::Open(Path("in.pctl")).value();
  std::filesystem::resize_file(Path("in.pctl"), std::filesystem::file_size(Path("in.pctl")) / 8);
  EXPECT_THAT(Export(reader, {}, GetParam(), Path("out")).message(), HasSubstr("changed"));
  EXPECT_EQ(ReadFile(Path("out")), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 2);
}

TEST_P(EveryFormatTest, MemoryIsFlatWhenEveryNameIsDistinct) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's own memory would be measured";
#endif
  RecordDistinctNames(/*chunks=*/250);  // 140 MB of names.
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
  const int64_t before = MemoryStatus("VmHWM:");
  ASSERT_EQ(ExportTo("/dev/null", GetParam()), absl::OkStatus());
  EXPECT_LT(MemoryStatus("VmHWM:") - before, 32 << 20);
}

INSTANTIATE_TEST_SUITE_P(, EveryFormatTest, ::testing::ValuesIn(ExportFormats()),
                         [](const auto& format) { return format.param; });

using ExportTest = ExportFixture;

TEST_F(ExportTest, ListsTheFormatsWhenGivenAnother) {
  builder.Finish();
  const absl::Status exported = ExportTo(Path("out"), "svg");
  EXPECT_EQ(exported.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(exported.message(), HasSubstr("'svg'; use one of perfetto, chrome"));
  EXPECT_FALSE(std::filesystem::exists(Path("out")));
}

TEST_F(ExportTest, PerfettoPacketsStayUnderItsLimitUnlessOneEventIsLarger) {
  AddWorker(0);
  std::mt19937 random(std::random_device{}());
  for (int i = 0; i < 4; ++i) {
    std::string noise(400'000, ' ');
    for (char& byte : noise) byte = static_cast<char>(1 + (random() % 127));
    Record(0, [&](ChunkEncoder& chunk) {
      AddSpan(chunk, noise.substr(0, 240'000), 10 * i, (10 * i) + 1);
      AddSpan(chunk, noise, (10 * i) + 2, (10 * i) + 3);
    });
  }
  builder.Finish();
  const std::string trace = Exported("perfetto");
  EXPECT_GT(trace.size(), 2'000'000);
  for (ByteReader packets(trace); !packets.empty();) {
    ASSERT_EQ(packets.Byte(), 0x0a);
    EXPECT_LT(packets.Sized().size(), 512'000);
    ASSERT_TRUE(packets.ok());
  }
}

// Writes a span named "a" as "a(" and ")a".
class TimelineTrackTest : public ::testing::Test {
 protected:
  void Add(const std::string& name, int64_t start_ns, int64_t end_ns, uint16_t depth, bool tied) {
    track.Add({.start_ns = start_ns, .end_ns = end_ns, .depth = depth, .starts_with_parent = tied},
              name + "( ", ")" + name + " ", [&](std::string_view records) { out += records; });
  }

  TimelineTrack track{1};
  std::string out;
};

TEST_F(TimelineTrackTest, OnlyTheBeginWaitsForItsParent) {
  Add("c", 0, 5, 2, /*tied=*/true);
  Add("b", 0, 10, 1, /*tied=*/true);
  Add("next", 10, 20, 1, /*tied=*/false);
  Add("a", 0, 20, 0, /*tied=*/false);
  EXPECT_EQ(out, ")c )b next( )next a( b( c( )a ");
}

TEST_F(TimelineTrackTest, ASpanOfNoLengthWaitsWholeAndKeepsItsChildren) {
  Add("inner", 0, 0, 2, /*tied=*/true);
  Add("empty", 0, 0, 1, /*tied=*/true);
  Add("b", 0, 10, 1, /*tied=*/true);
  Add("a", 0, 20, 0, /*tied=*/false);
  EXPECT_EQ(out, ")b a( empty( inner( )inner )empty b( )a ");
}

TEST_F(TimelineTrackTest, FlushesWhatLostItsParent) {
  Add("b", 0, 10, 1, /*tied=*/true);
  track.Flush([&](std::string_view records) { out += records; });
  EXPECT_EQ(out, ")b b( ");
}

TEST_F(TimelineTrackTest, HoldsLittleWhenTheClockStandsStill) {
  const std::string name(1000, 'n');
  for (int i = 0; i < 10'000; ++i) Add(name, 0, 0, 1, /*tied=*/true);
  EXPECT_GT(out.size(), 15'000'000);
  Add("a", 0, 1, 0, /*tied=*/false);
  EXPECT_EQ(std::ranges::count(out, '('), 10'001);
  EXPECT_EQ(std::ranges::count(out, ')'), 10'001);
}

}  // namespace
}  // namespace profctl::trace
