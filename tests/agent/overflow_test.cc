// A recorder with the smallest cap, timed by the monotonic clock, whose drain can be held up.

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "agent/consumers/flight_recorder.h"
#include "profctl/profctl.h"
#include "tests/agent/recording.h"

namespace profctl::agent {
namespace {

using testing::Collected;
using testing::Recording;

// Only the drain's thread reads this clock.
class BlockableClock final : public Clock {
 public:
  int64_t NowNs() const override {
    for (; closed_; std::this_thread::yield()) held_ = true;
    return Clock::NowNs();
  }

  // Returns once the drain is held.
  void Close() {
    held_ = false;
    for (closed_ = true; !held_;) std::this_thread::yield();
  }
  void Open() { closed_ = false; }

 private:
  std::atomic<bool> closed_ = false;
  mutable std::atomic<bool> held_ = false;
};

class Overflow : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_TRUE(
        Recorder::Start({.memory_bytes = 1 << 20, .clock = kClock, .allow_tsc = false}).ok());
  }

  static inline const auto kClock = std::make_shared<BlockableClock>();
};

// Emits five events.
void EmitNest(int64_t n) {
  PROFCTL_SPAN("outer");
  PROFCTL_SPAN("middle", "n", n * 2'654'435'761);
  const AsyncSpan span = PROFCTL_ASYNC_SPAN("async");
  PROFCTL_MARKER("marker");
  PROFCTL_SPAN("inner");
}

TEST_F(Overflow, ASnapshotDoesNotWaitForAStuckDrainAndSaysSo) {
  Recorder& recorder = *Recorder::Start({}).value();
  auto flight = FlightRecorder::Start(recorder, trace::kKernelCategory).value();
  EmitNest(0);
  recorder.Flush();
  kClock->Close();
  const History history = flight->ReadHistory(trace::kMaxTimeNs);
  kClock->Open();
  EXPECT_TRUE(history.stale);
  EXPECT_FALSE(history.pieces.empty());
  flight.reset();
  recorder.Flush();
}

// That this ends at all shows that the job's threads never wait for the drain.
TEST_F(Overflow, FullBuffersDropWholeSpansAndCountThem) {
  Recording recording;
  kClock->Close();
  {
    PROFCTL_SPAN("began with room");
    for (int i = 0; i < 50'000; ++i) EmitNest(i);
    std::thread([] { EmitNest(0); }).join();
  }
  kClock->Open();
  recording.CatchUp();
  {
    PROFCTL_SPAN("recovered");
  }
  const Collected collected = recording.Stop();

  EXPECT_GT(recording.dropped().buffers_full, 0U);
  EXPECT_EQ(collected.events.size() + recording.dropped().total(), (50'001 * 5) + 2);
  for (const auto& each : collected.events) ASSERT_FALSE(each.event.cut()) << each.name;
  EXPECT_EQ(collected.Named("began with room").event.depth, 0);
  EXPECT_EQ(collected.Named("recovered").event.depth, 0);
}

TEST_F(Overflow, ASlowConsumerLosesOnlyItsOwnChunks) {
  Recording slow;
  Recording quick;
  PROFCTL_SPAN("open throughout");
  size_t emitted = 1;
  while (slow.dropped().slow_reader == 0) {
    for (int i = 0; i < 1000; ++i, emitted += 5) EmitNest(i);
    quick.CatchUp();
  }
  EXPECT_EQ(quick.Stop().events.size(), emitted);
  EXPECT_EQ(quick.dropped().total(), 0U);
  const Collected collected = slow.Stop();
  EXPECT_EQ(collected.events.size() + slow.dropped().total(), emitted);
  EXPECT_TRUE(collected.Named("open throughout").event.cut_end);
}

TEST_F(Overflow, ManyThreadsRacingForBuffersAddUpAndGiveThemBack) {
  for (int round = 0; round < 3; ++round) {
    Recording recording;
    {
      constexpr int kThreads = 300;  // More than there are buffers.
      std::latch emitted(kThreads);
      std::vector<std::jthread> threads;
      threads.reserve(kThreads);
      for (int i = 0; i < kThreads; ++i) {
        threads.emplace_back([&emitted] {
          for (int n = 0; n < 100; ++n) EmitNest(n);
          emitted.arrive_and_wait();
        });
      }
    }
    const size_t delivered = recording.Stop().events.size();
    EXPECT_GT(delivered, 1000U);
    EXPECT_EQ(delivered + recording.dropped().total(), 300 * 100 * 5);
  }
}

}  // namespace

}  // namespace profctl::agent
