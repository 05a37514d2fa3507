#include "agent/sources/counters/counters.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "agent/sources/counters/cgroup.h"
#include "tests/agent/sources/driven_source.h"

namespace profctl::testing {
namespace {

std::map<std::string, double> LastValues(const KeepingSink& sink) {
  std::map<std::string, double> values;
  for (const KeepingSink::Instant& each : sink.instants) values[each.name] = each.value;
  return values;
}

TEST(Counters, FollowTheProcessAndNameWhatIsMissing) {
  DrivenSource counters(agent::StartCounters({}));
  counters.Pass();
  const double resident_before = LastValues(counters.sink).at("resident_bytes");
  constexpr size_t kBytes = 32 << 20;
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, kBytes, MADV_NOHUGEPAGE);
  std::memset(memory, 1, kBytes);
  SpinFor(20 * kMs);
  const int64_t closed_ns = MonotonicNs();
  counters.Pass(/*closing=*/true);
  munmap(memory, kBytes);

  const std::map<std::string, double> values = LastValues(counters.sink);
  EXPECT_GE(values.at("cpu_ns"), 20 * kMs);
  EXPECT_GE(values.at("minor_faults"), kBytes / 4096);
  EXPECT_GE(values.at("resident_bytes"), resident_before + (kBytes * 0.9));
  EXPECT_LT(counters.sink.instants.back().time_ns, closed_ns);
  for (const char* name : {"major_faults", "disk_read_bytes", "disk_written_bytes",
                           "network_received_bytes", "network_sent_bytes", "throttled_ns"}) {
    EXPECT_NE(values.contains(name), counters.source().note().find(name) != std::string::npos);
  }
}

class CgroupTest : public ::testing::Test {
 protected:
  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }

  std::optional<agent::Throttling> Read() const {
    return agent::ReadThrottling(agent::FindThrottlingFile(root));
  }

  const std::string root =
      ::testing::TempDir() + ::testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(CgroupTest, Version2TakesTheGroupThatHasTheLimit) {
  Write("/cgroup", "0::/pod/job\n");
  Write("/mountinfo", "46 36 0:42 / " + root + "/v2 rw shared:4 - cgroup2 cgroup2 rw\n");
  Write("/v2/pod/job/cpu.stat", "usage_usec 1\nnr_throttled 0\nthrottled_usec 0\n");
  Write("/v2/pod/job/cpu.max", "max 100000\n");
  Write("/v2/pod/cpu.stat", "usage_usec 1\nnr_throttled 3\nthrottled_usec 40\n");
  EXPECT_EQ(Read().value().periods, 0U);
  Write("/v2/pod/cpu.max", "50000 100000\n");
  EXPECT_EQ(Read().value().periods, 3U);
  EXPECT_EQ(Read().value().ns, 40'000U);
}

TEST_F(CgroupTest, Version1InAContainerThatSeesOnlyItsOwnGroup) {
  Write("/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n0::/\n");
  Write("/mountinfo", "1 0 0:1 /docker/abc " + root + "/cpu rw - cgroup cgroup rw,cpu,cpuacct\n" +
                          "2 0 0:2 / " + root + "/set rw - cgroup cgroup rw,cpuset\n");
  Write("/cpu/cpu.stat", "nr_periods 9\nnr_throttled 2\nthrottled_time 77\n");
  EXPECT_EQ(Read().value().periods, 2U);
  EXPECT_EQ(Read().value().ns, 77U);
}

TEST_F(CgroupTest, NothingWithoutTheController) {
  Write("/cgroup", "0::/\n");
  Write("/mountinfo", "46 36 0:42 / " + root + "/v2 rw - cgroup2 cgroup2 rw\n");
  Write("/v2/cpu.stat", "usage_usec 1\n");
  EXPECT_FALSE(Read());
}

}  // namespace
}  // namespace profctl::testing
