#include "agent/threads/thread_states.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "agent/os/background_thread.h"
#include "base/system_clock.h"
#include "gtest/gtest.h"
#include "tests/agent/seccomp_filter.h"
#include "tests/agent/threads/waits.h"
#include "tests/agent/threads/watched_thread.h"

namespace profctl::testing {
namespace {

using agent::ReadThreadStates;
using Names = std::vector<std::string>;
using trace::RunState;

constexpr int64_t kMs = 1'000'000;

// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): it is GCC's.
[[gnu::noipa]] void Spin(const std::atomic<bool>* stop) {
  while (!*stop) {
  }
}

class Spinner {
 public:
  explicit Spinner(void (*prepare)() = [] {})
      : thread_(
            [this, prepare] {
              prepare();
              Spin(&stop_);
            },
            [this] { stop_ = true; }) {}

  const WatchedThread& thread() const { return thread_; }

  void ExpectSeen() const {
    const trace::ThreadState state = thread_.Until([](const trace::ThreadState& each) {
      return each.state == RunState::kRunning && OwnFrames(each) == Names{"Spin"};
    });
    EXPECT_TRUE(IsWhole(state)) << state.native_stack;
    EXPECT_EQ(state.system_call, "");
  }

 private:
  std::atomic<bool> stop_ = false;
  WatchedThread thread_;
};

class Reader {
 public:
  const WatchedThread& thread() const { return thread_; }

 private:
  Pipe pipe_;
  WatchedThread thread_{[this] { kUnoptimized.read(pipe_.in()); }, [this] { pipe_.Close(); }};
};

// Runs `test` in a new process, since a restriction cannot be undone.
void RunApart(void (*test)()) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    test();
    const ::testing::TestResult& result =
        *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    _exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

std::string Contents(const char* path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

auto Holdings() {
  return std::tuple(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}),
                    Contents("/proc/self/maps").find("[perf_event]"));
}

TEST(ThreadStatesTest, ReadsRunningAndBlockedThreadsAndLeavesNothing) {
  const Spinner spinner;
  const Reader reader;
  const auto before = Holdings();
  spinner.ExpectSeen();
  EXPECT_EQ(OwnFrames(reader.thread().BlockedIn("read")), (Names{"Read", "Middle", "ReadsPipe"}));
  EXPECT_EQ(Holdings(), before);
}

TEST(ThreadStatesTest, WithoutPerfEventsOnlyARunningThreadHasNoStack) {
  RunApart([] {
    ASSERT_TRUE(Forbid(SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS));
    ASSERT_TRUE(Forbid(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS));
    const Spinner spinner;
    const Reader reader;
    EXPECT_EQ(OwnFrames(reader.thread().BlockedIn("read")), (Names{"Read", "Middle", "ReadsPipe"}));
    spinner.thread().Until(
        [](const trace::ThreadState& each) { return each.state == RunState::kRunning; });
    const agent::ThreadStates states = ReadThreadStates();
    EXPECT_EQ(Find(states, spinner.thread().tid()).native_stack, "[incomplete]");
    EXPECT_NE(states.source.note.find("needs perf events"), std::string::npos);
  });
}

TEST(ThreadStatesTest, GivesWhatItCanWhenNotDumpable) {
  if (Contents("/proc/self/uid_map").find("4294967295") == std::string::npos) {
    GTEST_SKIP() << "in this user namespace there may be no other user to become";
  }
  RunApart([] {
    Spinner().ExpectSeen();  // While the program's file can still be opened.
    constexpr uid_t kNobody = 65534;
    ASSERT_TRUE(geteuid() != 0 || setuid(kNobody) == 0);
    prctl(PR_SET_DUMPABLE, 0);
    const Spinner spinner;
    const Reader reader;
    spinner.ExpectSeen();
    EXPECT_EQ(reader.thread().BlockedIn("").native_stack, "[incomplete]");
    reader.thread().Until([&](const trace::ThreadState&) {
      return ReadThreadStates().source.note.find("not dumpable") != std::string::npos;
    });
  });
}

// None of these calls is restarted after a handler, whatever its flags.
TEST(ThreadStatesTest, InterruptsNoSystemCall) {
  std::atomic<bool> stop = false;
  std::atomic<int> interrupted = 0;
  const auto work = [&] {
    const int events = epoll_create1(0);
    while (!stop) {
      epoll_event event{};
      const timespec moment{0, 20'000};
      for (int i = 0; i < 20; ++i) {
        for (const int64_t start_ns = MonotonicNs(); MonotonicNs() - start_ns < 300'000;) {
        }
        if (nanosleep(&moment, nullptr) != 0 || ppoll(nullptr, 0, &moment, nullptr) != 0)
          ++interrupted;
      }
      if (epoll_wait(events, &event, 1, 1) != 0) ++interrupted;
    }
    close(events);
  };
  const WatchedThread first(work, [&] { stop = true; });
  const WatchedThread second(work, [&] { stop = true; });
  for (int round = 0; round < 20; ++round) {
    for (const RunState state : {RunState::kRunning, RunState::kBlocked}) {
      first.Until(
          [&](const trace::ThreadState& each) { return each.state == state && IsWhole(each); });
    }
  }
  EXPECT_EQ(interrupted, 0);
}

TEST(ThreadStatesTest, NamesThreadsAndLeavesOutTheAgents) {
  std::atomic<uint32_t> own_tid = 0;
  const Pipe pipe;
  const auto block = [&] {
    own_tid = OwnTid();
    kOptimized.read(pipe.in());
  };
  auto own =
      agent::StartBackgroundThread("profctl-test", block, agent::ThreadKind::kJobsDescriptors);
  const Spinner spinner([] { pthread_setname_np(pthread_self(), "profctl of job"); });
  spinner.thread().Until([&](const trace::ThreadState& each) {
    return each.name == "profctl of job" && own_tid != 0;
  });
  const agent::ThreadStates states = ReadThreadStates();
  EXPECT_EQ(Find(states, own_tid).tid, 0U);
  EXPECT_EQ(states.source.name, "stacks");
  pipe.Close();
  own->Join();
}

std::atomic<const void*> handler_context = nullptr;

TEST(ThreadStatesTest, ShowsAnInterruptedThreadAsItWas) {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    for (handler_context = context; handler_context != nullptr;) usleep(100);
  };
  sigaction(SIGUSR2, &action, nullptr);
  const Spinner spinner;
  spinner.ExpectSeen();
  const uint32_t tid = spinner.thread().tid();
  syscall(SYS_tgkill, getpid(), tid, SIGUSR2);
  while (handler_context == nullptr) std::this_thread::yield();

  const trace::ThreadState as_it_was = Find(ReadThreadStates({tid, handler_context}), tid);
  EXPECT_EQ(OwnFrames(as_it_was), Names{"Spin"});
  EXPECT_EQ(as_it_was.native_stack.find("sleep"), std::string::npos);
  EXPECT_TRUE(IsWhole(as_it_was));
  // Otherwise the stack goes through the handler.
  const trace::ThreadState as_it_is = spinner.thread().BlockedIn("nanosleep");
  EXPECT_EQ(OwnFrames(as_it_is), Names{"Spin"}) << as_it_is.native_stack;
  handler_context = nullptr;
}

// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): it is GCC's.
[[gnu::noipa]] void CallsThrough(void* function) {
  reinterpret_cast<void (*)()>(function)();
  asm volatile("");  // So that it is not a tail call.
}

TEST(ThreadStatesTest, FindsTheCallerOfANullPointer) {
  RunApart([] {
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t*, void* context) {
      for (handler_context = context;;) pause();
    };
    sigaction(SIGSEGV, &action, nullptr);
    static std::atomic<uint32_t> tid = 0;
    std::thread([] {
      tid = OwnTid();
      CallsThrough(nullptr);
    }).detach();
    while (handler_context == nullptr) std::this_thread::yield();
    const trace::ThreadState thread = Find(ReadThreadStates({tid, handler_context}), tid);
    EXPECT_TRUE(thread.native_stack.starts_with("[unmapped]+0x0\n")) << thread.native_stack;
    EXPECT_EQ(OwnFrames(thread), Names{"CallsThrough"});
    EXPECT_TRUE(IsWhole(thread));
  });
}

TEST(ThreadStatesTest, ReadsManyThreads) {
  const Pipe pipe;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  std::vector<pthread_t> threads(1000);
  int in = pipe.in();
  const auto wait = [](void* end) -> void* {
    kUnoptimized.read(*static_cast<int*>(end));
    return nullptr;
  };
  for (pthread_t& thread : threads) ASSERT_EQ(pthread_create(&thread, &small, wait, &in), 0);
  const int64_t limit_ns = MonotonicNs() + (60'000 * kMs);
  size_t seen = 0;
  while (seen < threads.size() && MonotonicNs() < limit_ns) {
    const agent::ThreadStates states = ReadThreadStates();
    seen = std::ranges::count_if(states.threads, [](const trace::ThreadState& thread) {
      return IsWhole(thread) && OwnFrames(thread) == Names{"Read", "Middle", "ReadsPipe"};
    });
  }
  EXPECT_EQ(seen, threads.size());
  pipe.Close();
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
}

TEST(ThreadStatesTest, ConcurrentCallsWhileThreadsComeAndGo) {
  const Reader reader;
  const std::string expected = reader.thread().BlockedIn("read").native_stack;
  std::atomic<bool> stop = false;
  const WatchedThread churn(
      [&] {
        while (!stop) std::thread([] { usleep(50); }).join();
      },
      [&] { stop = true; });
  const auto check = [&] {
    for (int i = 0; i < 50; ++i) {
      EXPECT_EQ(Find(ReadThreadStates(), reader.thread().tid()).native_stack, expected);
    }
  };
  std::thread other(check);
  check();
  other.join();
}

}  // namespace

}  // namespace profctl::testing
