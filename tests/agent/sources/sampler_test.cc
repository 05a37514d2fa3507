#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <csignal>
#include <cstring>
#include <deque>
#include <sstream>

#include "agent/os/perf_access.h"
#include "agent/sources/sampler/clock_sampler.h"
#include "agent/sources/sampler/perf_sampler.h"
#include "tests/agent/sources/driven_source.h"
#include "tests/agent/sources/parked_threads.h"

namespace profctl::testing {
namespace {

constexpr agent::SamplingPlan kPlan{
    .period_ns = 5 * kMs, .copy_bytes = 2 << 20, .cache_bytes = 256 << 10};

[[gnu::noinline]] void Spin() { SpinFor(20 * kMs); }

// ASan would move the array off the stack.
[[gnu::noinline, gnu::no_sanitize("address")]] void Recurse(int depth) {
  char room[1000];
  asm volatile("" : : "r"(room) : "memory");
  depth > 0 ? Recurse(depth - 1) : Spin();
  asm volatile("" : : "r"(room) : "memory");
}

[[gnu::noinline]] void InHandler(int /*signal*/) {
  Spin();
  asm volatile("");
}

[[gnu::noinline]] void Interrupted() {
  raise(SIGUSR1);
  asm volatile("");
}

// The compiler realigns the stack, and describes the frame with expressions.
[[gnu::noinline]] void Realigned(size_t bytes) {
  alignas(128) char aligned[128];
  asm volatile("" : : "r"(aligned), "r"(__builtin_alloca(bytes)) : "memory");
  Spin();
  asm volatile("" : : "r"(aligned) : "memory");
}

class SamplerTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto access = agent::TryPerfEvents(kPlan.copy_bytes / 2); !access.ok()) {
      GTEST_SKIP() << access.status();
    }
    Start(kPlan);
  }

  void Start(const agent::SamplingPlan& plan) {
    sampler.reset();
    sampler.emplace(agent::StartPerfSampler(plan));
    sampler->Pass();
  }

  // Repeats `work` on the thread until some sample has these parts in this order.
  ::testing::AssertionResult Finds(const std::function<void()>& work,
                                   const std::vector<std::string>& parts, bool whole = true) {
    KeepingSink& sink = sampler->sink;
    const auto matches = [&](const KeepingSink::Instant& sample) {
      size_t at = 0;
      for (const std::string& part : parts) {
        at = sample.name.find(part, at);
        if (at == std::string::npos) return false;
        at += part.size();
      }
      return sample.name.ends_with(trace::kIncompleteFrame) != whole;
    };
    sink.instants.clear();
    for (int round = 0; round < 100; ++round) {
      runner.Start(work);
      if (!sampler->PassUntil([&] { return !runner.busy(); })) break;
      sampler->Pass();
      if (std::ranges::any_of(sink.instants, matches)) return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "the last sample: " << (sink.instants.empty() ? "none" : sink.instants.back().name);
  }

  ParkedThread runner;
  const uint32_t runner_tid = runner.Settle();
  std::optional<DrivenSource> sampler;
};

TEST_F(SamplerTest, UnwindsThroughSignalFramesRealignedFramesAndTheVdso) {
  std::signal(SIGUSR1, InHandler);
  EXPECT_TRUE(Finds(Interrupted, {"::Spin()\n", "::InHandler(int)\n", "::Interrupted()\n"}));
  EXPECT_TRUE(Finds([] { Realigned(100); }, {"::Spin()\n", "::Realigned(unsigned long)\n"}));
  EXPECT_TRUE(Finds(
      [] {
        for (int i = 0; i < 500'000; ++i) MonotonicNs();
      },
      {"clock_gettime"}));
}

TEST_F(SamplerTest, ADeepStackIsWholeAndOneTooDeepIsMarked) {
  EXPECT_TRUE(Finds([] { Recurse(20); }, std::vector<std::string>(21, "::Recurse(int)\n")));
  EXPECT_TRUE(Finds([] { Recurse(200); }, {"::Spin()\n", "::Recurse(int)\n"}, /*whole=*/false));
}

TEST_F(SamplerTest, FollowsLibrariesThatTakeEachOthersPlace) {
  for (const std::string name : {"first", "second", "first", "stripped"}) {
    void* library = dlopen(("tests/agent/sources/" + name + ".so").c_str(), RTLD_NOW);
    ASSERT_NE(library, nullptr);
    const auto run = reinterpret_cast<void (*)(int64_t)>(dlsym(library, "Run"));
    const std::string caller = name == "stripped" ? "stripped.so+0x" : "Hidden(long)";
    EXPECT_TRUE(Finds([run] { run(20'000'000); }, {"In_" + name + "\n", caller, "\nRun\n"}));
    dlclose(library);
  }
}

TEST_F(SamplerTest, AFunctionWithoutASymbolIsNamedByItsStart) {
  void* library = dlopen("tests/agent/sources/stripped.so", RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const auto run = reinterpret_cast<void (*)(int64_t)>(dlsym(library, "Run"));
  const auto* hidden = reinterpret_cast<const char* (*)()>(dlsym(library, "HiddenAddress"))();
  Dl_info file{};
  ASSERT_NE(dladdr(hidden, &file), 0);
  std::ostringstream name;
  name << "\nstripped.so+0x" << std::hex << hidden - static_cast<char*>(file.dli_fbase) << "\n";
  EXPECT_TRUE(Finds([run] { run(20'000'000); }, {name.str()}));
  dlclose(library);
}

TEST_F(SamplerTest, FollowsFramePointersThroughGeneratedCode) {
  // push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
  constexpr unsigned char kCode[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(page, kCode, sizeof kCode);
  if (mprotect(page, 4096, PROT_READ | PROT_EXEC) != 0) GTEST_SKIP() << "code cannot be generated";
  const auto call = reinterpret_cast<void (*)(void (*)())>(page);
  EXPECT_TRUE(Finds([call] { call(Spin); }, {"::Spin()\n[anonymous]+0x5\n"}));
  munmap(page, 4096);
}

TEST_F(SamplerTest, NamesStayRightWhenNothingCanBeCached) {
  Start({kPlan.period_ns, kPlan.copy_bytes, /*cache_bytes=*/0});
  EXPECT_TRUE(Finds([] { Recurse(1); }, {"::Spin()\n", "::Recurse(int)\n", "::Recurse(int)\n"}));
}

TEST_F(SamplerTest, AnyOfManyThreadsIsSampledOnceItRunsWithinTheMemory) {
  std::deque<ParkedThread> threads(300);
  for (int i = 0; i < 20; ++i) sampler->Pass();
  for (size_t index = 0; index < threads.size(); index += 60) {
    ParkedThread& thread = threads[index];
    const uint32_t tid = thread.Settle();
    EXPECT_TRUE(sampler->PassUntil([&] {
      if (!thread.busy()) thread.Start(Spin);
      return sampler->sink.TotalNs(tid, "::Spin()") > 0;
    }));
    EXPECT_LE(RingBytes(), kPlan.copy_bytes);
  }
  // Five have run. A pause of the machine can count as the CPU time of one that was being created.
  const auto has_samples = [&](const ParkedThread& thread) {
    return sampler->sink.TotalNs(thread.Settle()) > 0;
  };
  EXPECT_LE(std::ranges::count_if(threads, has_samples), 10);
}

TEST_F(SamplerTest, SamplesWithNoRoomAreCounted) {
  Start({kPlan.period_ns, /*copy_bytes=*/160 << 10, kPlan.cache_bytes});
  ASSERT_TRUE(Finds(Spin, {"::Spin()\n"}));
  sampler->sink = {};
  // In pieces, since a pause of the machine can count as CPU time, and would end a spin early.
  runner.Start([] {
    for (int i = 0; i < 40; ++i) SpinFor(kPlan.period_ns);
  });
  runner.Settle();
  sampler->Pass(/*closing=*/true);
  const auto kept =
      std::ranges::count(sampler->sink.instants, runner_tid, &KeepingSink::Instant::tid);
  EXPECT_GT(kept, 0);
  EXPECT_LT(kept, 20);
  EXPECT_GE(sampler->sink.dropped, 10U);
}

TEST_F(SamplerTest, AThreadThatBlocksSignalsIsSampled) {
  runner.Start([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
  });
  runner.Settle();
  EXPECT_TRUE(sampler->PassUntil([&] {
    if (!runner.busy()) runner.Start(Spin);
    return sampler->sink.TotalNs(runner_tid, "::Spin()") > 0;
  }));
}

TEST(ClockSamplerTest, AnyOfManyThreadsHasItsCpuTimeOnceItRuns) {
  std::deque<ParkedThread> threads(300);
  for (const ParkedThread& thread : threads) thread.Settle();
  DrivenSource sampler(agent::StartClockSampler(kPlan, "test"));
  for (size_t index = 0; index < threads.size(); index += 60) {
    ParkedThread& thread = threads[index];
    const uint32_t tid = thread.Settle();
    EXPECT_TRUE(sampler.PassUntil([&] {
      if (!thread.busy()) thread.Start(Spin);
      return sampler.sink.TotalNs(tid) > 4 * kPlan.period_ns;
    }));
    EXPECT_LE(sampler.sink.TotalNs(tid), agent::ReadThreadCpuNs(tid));
    EXPECT_EQ(sampler.sink.TotalNs(threads[index + 1].Settle()), 0);
  }
}

TEST(ClockSamplerTest, SamplesWithNoRoomAreCounted) {
  ParkedThread runner;
  runner.Settle();
  DrivenSource sampler(agent::StartClockSampler({.period_ns = kMs, .copy_bytes = 0}, "test"));
  EXPECT_TRUE(sampler.PassUntil([&] {
    if (!runner.busy()) runner.Start(Spin);
    return sampler.sink.dropped > 0;
  }));
  EXPECT_TRUE(sampler.sink.instants.empty());
}

}  // namespace
}  // namespace profctl::testing
