#include <pthread.h>

#include <atomic>
#include <csignal>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/agent/threads/waits.h"
#include "tests/agent/threads/watched_thread.h"

namespace profctl::testing {
namespace {

using Names = std::vector<std::string>;

class BlockedTest : public ::testing::TestWithParam<const Waits*> {
 protected:
  static trace::ThreadState ReadWhile(const std::function<void(int)>& wait,
                                      const char* call = "read") {
    const Pipe pipe;
    return WatchedThread([&] { wait(pipe.in()); }, [&] { pipe.Close(); }).BlockedIn(call);
  }

  static void ExpectWhole(const trace::ThreadState& thread, const Names& frames) {
    EXPECT_EQ(OwnFrames(thread), frames) << thread.native_stack;
    EXPECT_TRUE(IsWhole(thread)) << thread.native_stack;
    EXPECT_EQ(thread.python_stack, "");
  }
};

TEST_P(BlockedTest, InRead) {
  ExpectWhole(ReadWhile(GetParam()->read), {"Read", "Middle", "ReadsPipe"});
}

TEST_P(BlockedTest, InPoll) { ExpectWhole(ReadWhile(GetParam()->poll, "poll"), {"Poll", "Polls"}); }

TEST_P(BlockedTest, OnAMutex) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  const WatchedThread thread([&] { GetParam()->lock(&mutex); },
                             [&] { pthread_mutex_unlock(&mutex); });
  // A new thread may wait for other locks first.
  const trace::ThreadState state = thread.Until([](const trace::ThreadState& each) {
    return each.system_call == "futex" && !OwnFrames(each).empty();
  });
  ExpectWhole(state, {"Locks"});
}

TEST_P(BlockedTest, Asleep) {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  sigaction(SIGUSR1, &action, nullptr);
  std::atomic<pthread_t> sleeper = 0;
  const WatchedThread thread(
      [&] {
        sleeper = pthread_self();
        GetParam()->sleep();
      },
      [&] { pthread_kill(sleeper, SIGUSR1); });
  ExpectWhole(thread.BlockedIn("nanosleep"), {"Sleeps"});
}

TEST_P(BlockedTest, CalledByPointer) {
  ExpectWhole(ReadWhile(GetParam()->by_pointer), {"Read", "CallsByPointer"});
}

TEST_P(BlockedTest, FramesThatHaveReturnedAreNotShown) {
  ExpectWhole(ReadWhile(GetParam()->over_stale_frames), {"ReadIntoBuffer", "LeavesStaleFrames"});
  ExpectWhole(ReadWhile(GetParam()->with_alloca), {"ReadIntoAlloca", "LeavesStaleFramesForAlloca"});
}

// The caller can be known only where the C library happens to save the frame pointer.
TEST_P(BlockedTest, AnUncertainCallerIsNotGuessed) {
  const trace::ThreadState thread = ReadWhile(GetParam()->alloca_by_pointer);
  Names expected = {"ReadIntoAlloca"};
  if (IsWhole(thread)) expected.emplace_back("CallsAllocaByPointer");
  EXPECT_EQ(OwnFrames(thread), expected) << thread.native_stack;
}

TEST_P(BlockedTest, UnderALargeFrame) {
  ExpectWhole(ReadWhile(GetParam()->large_frame), {"HasLargeFrame"});
}

TEST_P(BlockedTest, InRecursion) {
  Names expected(201, "Recurse");
  expected.insert(expected.begin(), "Read");
  ExpectWhole(ReadWhile([](int pipe) { GetParam()->recurse(pipe, 200); }), expected);
}

TEST_P(BlockedTest, TooDeepIsCutAndMarked) {
  const trace::ThreadState thread = ReadWhile([](int pipe) { GetParam()->recurse(pipe, 20'000); });
  EXPECT_TRUE(thread.native_stack.ends_with("Recurse(int, int)\n[incomplete]"));
  EXPECT_GT(OwnFrames(thread).size(), 200U);
  EXPECT_LE(thread.native_stack.size(), 16U << 10);
}

INSTANTIATE_TEST_SUITE_P(Compiled, BlockedTest,
                         ::testing::Values(&kUnoptimized, &kOptimized, &kFramePointers));

}  // namespace

}  // namespace profctl::testing
