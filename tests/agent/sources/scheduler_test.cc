#include "agent/sources/scheduler/scheduler.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <deque>
#include <filesystem>

#include "agent/os/perf_access.h"
#include "tests/agent/sources/driven_source.h"
#include "tests/agent/sources/parked_threads.h"

namespace profctl::testing {
namespace {

constexpr size_t kMemoryBytes = 1 << 20;

void Nap(int times) {
  for (int i = 0; i < times; ++i) std::this_thread::sleep_for(std::chrono::microseconds(1));
}

size_t OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class SchedulerTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto access = agent::TryPerfEvents(4096); !access.ok())
      GTEST_SKIP() << access.status();
  }

  bool Follow(uint32_t tid) {
    return scheduler.PassUntil([&] { return sink.scheduled[tid]; });
  }

  const int64_t start_ns = MonotonicNs();
  DrivenSource scheduler{agent::StartScheduler({.memory_bytes = kMemoryBytes})};
  KeepingSink& sink = scheduler.sink;
};

TEST_F(SchedulerTest, AThreadThatWasBlockedAtTheStartIsSilentUntilItWakes) {
  ParkedThread thread;
  const uint32_t tid = thread.Settle();
  ASSERT_TRUE(Follow(tid));
  const int64_t followed_ns = MonotonicNs();
  scheduler.Pass(/*closing=*/true);
  EXPECT_EQ(sink.TotalNs(tid), 0);

  const int64_t woken_ns = MonotonicNs();
  thread.Start([] {});
  thread.Settle();
  scheduler.Pass();
  EXPECT_GE(sink.TotalNs(tid, trace::kBlockedName), woken_ns - followed_ns);
}

TEST_F(SchedulerTest, AStretchInProgressIsAddedAtTheCloseAndEverySecondButNeverTwice) {
  ParkedThread thread;
  const uint32_t tid = thread.Settle();
  scheduler.recording_tids = {tid};
  ASSERT_TRUE(Follow(tid));
  scheduler.Pass(/*closing=*/true);
  EXPECT_GT(sink.TotalNs(tid, trace::kBlockedName), 0);
  ASSERT_TRUE(scheduler.PassUntil([&] { return sink.TotalNs(tid) > 1000 * kMs; }));
  thread.Start([] {});
  thread.Settle();
  scheduler.Pass(/*closing=*/true);
  EXPECT_LE(sink.TotalNs(tid), MonotonicNs() - start_ns);
}

TEST_F(SchedulerTest, AnOverflowSuspendsTheSplitAndDropsNothing) {
  ParkedThread thread;
  const uint32_t tid = thread.Settle();
  ASSERT_TRUE(Follow(tid));
  thread.Start([] { Nap(2000); });
  thread.Settle();
  scheduler.Pass();
  EXPECT_FALSE(sink.scheduled[tid]);
  scheduler.Pass();
  EXPECT_TRUE(sink.scheduled[tid]);

  // Its ring has grown.
  sink.instants.clear();
  thread.Start([] { Nap(2000); });
  thread.Settle();
  scheduler.Pass();
  EXPECT_TRUE(sink.scheduled[tid]);
  EXPECT_GT(sink.instants.size(), 1000U);
  EXPECT_EQ(sink.dropped, 0U);
}

TEST_F(SchedulerTest, ManyThreadsTakeNoDescriptorsAndThoseThatRecordComeFirst) {
  const size_t descriptors = OpenDescriptors();
  std::deque<ParkedThread> threads(400);
  for (int i = 0; i < 20; ++i) scheduler.Pass();
  ParkedThread late;
  scheduler.recording_tids = {late.Settle()};
  ASSERT_TRUE(Follow(late.Settle()));
  EXPECT_EQ(scheduler.source().note(), "");

  for (const ParkedThread& thread : threads) scheduler.recording_tids.push_back(thread.Settle());
  ASSERT_TRUE(scheduler.PassUntil([&] { return !scheduler.source().note().empty(); }));
  EXPECT_LE(RingBytes(), kMemoryBytes);
  EXPECT_EQ(OpenDescriptors(), descriptors);
  EXPECT_EQ(sink.dropped, 0U);

  scheduler.recording_tids.clear();
  threads.clear();
  EXPECT_TRUE(scheduler.PassUntil([&] {
    return std::ranges::count_if(sink.scheduled, [](const auto& each) { return each.second; }) <= 3;
  }));
  EXPECT_LT(RingBytes(), kMemoryBytes / 2);
}

TEST_F(SchedulerTest, RecoversFromALackOfDescriptors) {
  ParkedThread thread;
  const uint32_t tid = thread.Settle();
  scheduler.recording_tids = {tid};
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{0, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  scheduler.Pass();
  scheduler.Pass();
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_FALSE(sink.scheduled[tid]);
  EXPECT_TRUE(Follow(tid));
}

}  // namespace
}  // namespace profctl::testing
