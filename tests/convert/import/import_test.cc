#include "convert/import/import.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "profctl/v1/capture_file.pb.h"
#include "tests/support/capture_builder.h"
#include "trace/file/capture_reader.h"

namespace profctl::trace {
namespace {

constexpr int64_t kUs = 1'000;
constexpr int64_t kMs = 1'000'000;
constexpr int64_t kHour = 3'600'000 * kMs;
constexpr int kSteps = 200;
constexpr int64_t kStepNs = 50 * kMs;

// In each step it marks one true moment that all share, and then joins each of its groups.
struct Member {
  int rank = 0;
  int64_t skew_ns = 0;  // Of its wall clock.
  double drift = 0;
  std::vector<std::string> groups = {"dp"};
  std::string collective = "all_reduce";
  int early_every = 0;  // In each so many steps it leaves before the others have come.

  int64_t Clock(int64_t true_ns) const {
    return true_ns + skew_ns + static_cast<int64_t>(drift * static_cast<double>(true_ns));
  }
};

void Record(const Member& member, ChunkEncoder& chunk) {
  chunk.StartSegment({.id = 1, .tid = 1}, 0, member.Clock(0));
  for (int64_t step = 0; step < kSteps; ++step) {
    chunk.Instant(chunk.Intern({Kind::kMarker, "now"}), member.Clock(step * kStepNs));
    for (const std::string& group : member.groups) {
      int64_t meeting_ns = (step * kStepNs) + ((group == "dp" ? 20 : 40) * kMs);
      if (member.early_every > 0 && step % member.early_every == 1) meeting_ns -= 12 * kMs;
      const int64_t wait_ns = (step + member.rank) % 4 * kMs;
      std::string args;
      AppendArg(args, {kGroupArg, std::string_view(group)});
      AppendArg(args, {kSequenceArg, step});
      chunk.Begin(chunk.Intern({Kind::kCollective, member.collective}),
                  member.Clock(meeting_ns - wait_ns));
      chunk.AddArgs(Args(args));
      chunk.End(member.Clock(meeting_ns + ((20 + (10 * member.rank)) * kUs)));
    }
  }
}

class ImportTest : public ::testing::Test {
 protected:
  ImportTest() { std::filesystem::create_directories(scratch); }

  // A file of one member is like a dump. Several have pings, and share the first one's wall clock.
  void AddFile(const std::vector<Member>& members) {
    testing::CaptureBuilder builder(absl::StrCat(scratch, "/file", file_count++));
    for (uint32_t i = 0; i < members.size(); ++i) {
      const Member& member = members[i];
      const int64_t end_ns = member.Clock(kSteps * kStepNs);
      builder.AddWorker(member.rank, member.Clock(0), end_ns, member.skew_ns - members[0].skew_ns);
      builder.AddChunk(i, end_ns, [&](ChunkEncoder& chunk) { Record(member, chunk); });
    }
    v1::WorkerRecord dump;
    dump.set_alignment(v1::WorkerRecord::ALIGNMENT_WALL_CLOCK);
    if (members.size() == 1) builder.writer().WriteWorker(0, dump);
    builder.Finish();
  }

  void Merge() {
    ASSERT_EQ(Import({scratch}, scratch + ".pctl"), absl::OkStatus());
    CaptureReader reader = CaptureReader::Open(scratch + ".pctl").value();
    const auto visit = [&](const EventBatch& batch) {
      for (const Event& event : batch.events) {
        if (batch.names[event.name].kind != Kind::kMarker) continue;
        marker_times[batch.worker].push_back(event.start_ns);
      }
      return absl::OkStatus();
    };
    ASSERT_EQ(reader.Read({}, visit), absl::OkStatus());
    imported = reader.info().workers;
    for (size_t i = 0; i < imported.size(); ++i) ASSERT_EQ(marker_times[i].size(), kSteps);
  }

  int64_t ApartNs(size_t a, size_t b) {
    int64_t most_ns = 0;
    for (int i = 0; i < kSteps; ++i) {
      most_ns = std::max(most_ns, std::abs(marker_times[a][i] - marker_times[b][i]));
    }
    return most_ns;
  }

  void ExpectAligned(size_t worker, size_t reference, int64_t bound_ns = kMs) {
    SCOPED_TRACE(worker);
    EXPECT_EQ(imported[worker].clock.by, AlignedBy::kCollectives);
    EXPECT_LE(ApartNs(worker, reference), imported[worker].clock.error_ns);
    EXPECT_LT(imported[worker].clock.error_ns, bound_ns);
  }

  std::string NoteOf(size_t worker) const {
    return imported[worker].sources.empty() ? "" : imported[worker].sources.back().note;
  }

  const std::string scratch =
      ::testing::TempDir() + ::testing::UnitTest::GetInstance()->current_test_info()->name();
  int file_count = 0;
  std::vector<WorkerInfo> imported;
  std::map<size_t, std::vector<int64_t>> marker_times;
};

TEST_F(ImportTest, OrdersByRankAndAlignsClocksThatAreHoursApartAndDrift) {
  AddFile({{.rank = 2, .skew_ns = -3 * kHour, .drift = 100e-6}});
  AddFile({{.rank = 0}});
  AddFile({{.rank = 1, .skew_ns = 7 * kMs, .drift = -200e-6}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  for (int i = 0; i < 3; ++i) EXPECT_EQ(imported[i].rank, i);
  ExpectAligned(1, 0, 5 * kMs);
  ExpectAligned(2, 0, 5 * kMs);
  EXPECT_LT(ApartNs(2, 0), 2 * kMs);
  EXPECT_NE(NoteOf(2).find("behind"), std::string::npos);
}

TEST_F(ImportTest, LeavesWallClocksThatFit) {
  AddFile({{.rank = 0}});
  AddFile({{.rank = 1}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  ExpectAligned(1, 0, 5 * kMs);
  EXPECT_LT(ApartNs(1, 0), 100 * kUs);
}

TEST_F(ImportTest, ReachesAWorkerThroughSubgroups) {
  AddFile({{.rank = 0}});
  AddFile({{.rank = 1, .skew_ns = kHour, .groups = {"tp"}}});
  AddFile({{.rank = 2, .skew_ns = -kHour, .groups = {"dp", "tp"}}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  ExpectAligned(2, 0, 5 * kMs);
  ExpectAligned(1, 0, 10 * kMs);
  EXPECT_GT(imported[1].clock.error_ns, imported[2].clock.error_ns);
}

TEST_F(ImportTest, IgnoresOutliers) {
  AddFile({{.rank = 0}});
  AddFile({{.rank = 1, .skew_ns = kHour, .early_every = 5}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  ExpectAligned(1, 0, 5 * kMs);
}

TEST_F(ImportTest, KeepsTheWallClockWhereNoOffsetFits) {
  AddFile({{.rank = 0}});
  AddFile({{.rank = 1, .drift = 0.1}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  EXPECT_EQ(imported[1].clock.by, AlignedBy::kWallClock);
  EXPECT_NE(NoteOf(1).find("no clock offset fits"), std::string::npos);
}

TEST_F(ImportTest, LearnsNothingFromBroadcasts) {
  AddFile({{.rank = 0, .collective = "broadcast"}});
  AddFile({{.rank = 1, .skew_ns = 300 * kMs, .collective = "broadcast"}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  EXPECT_EQ(imported[0].clock.by, AlignedBy::kWallClock);
  EXPECT_EQ(imported[1].clock.by, AlignedBy::kWallClock);
  EXPECT_EQ(ApartNs(1, 0), 300 * kMs);
}

TEST_F(ImportTest, DoesNotMatchTheCollectivesOfTwoRuns) {
  AddFile({{.rank = 0}});
  AddFile({{.rank = 0, .skew_ns = kHour}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  EXPECT_EQ(ApartNs(1, 0), kHour);
  EXPECT_NE(NoteOf(1).find("several runs"), std::string::npos);
}

TEST_F(ImportTest, MovesTheWorkersOfAPingedFileTogether) {
  AddFile({{.rank = 0}, {.rank = 1, .skew_ns = 5 * kHour}});
  AddFile({{.rank = 2, .skew_ns = kHour}, {.rank = 3, .skew_ns = -kHour, .groups = {}}});
  ASSERT_NO_FATAL_FAILURE(Merge());
  EXPECT_EQ(imported[1].clock.by, AlignedBy::kPings);
  EXPECT_EQ(ApartNs(0, 1), 0);
  EXPECT_EQ(ApartNs(2, 3), 0);
  ExpectAligned(3, 0, 10 * kMs);
}

}  // namespace
}  // namespace profctl::trace
