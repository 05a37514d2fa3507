// The recorder when allocations on its own threads fail.

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <new>
#include <string>
#include <thread>

#include "agent/consumers/flight_recorder.h"
#include "agent/record/this_thread.h"
#include "profctl/profctl.h"
#include "tests/agent/recording.h"

namespace {

constexpr int64_t kPlenty = std::numeric_limits<int64_t>::max();
// How many more allocations succeed on threads other than the main one.
constinit std::atomic<int64_t> allocations_left = kPlenty;

}  // namespace

void* operator new(size_t size) {
  const bool refused = syscall(SYS_gettid) != getpid() && --allocations_left < 0;
  void* memory = refused ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace profctl::testing {
namespace {

using agent::Consumer;

constexpr uint32_t kCategories = trace::kKernelCategory | trace::kInstantCategory;
constexpr int64_t kHourNs = 3'600'000'000'000;

agent::Recorder& TheRecorder() {
  return *agent::Recorder::Start({.memory_bytes = 2 << 20}).value();
}

// Spans of every sort, which are open at one pass of the drain and end before the next.
void EmitAcrossPass() {
  PROFCTL_SPAN("outer");
  PROFCTL_SPAN_DYNAMIC(std::string(200, 'n'));
  const AsyncSpan first = PROFCTL_ASYNC_SPAN("async");
  const AsyncSpan second = PROFCTL_ASYNC_SPAN("async");
  PROFCTL_ASYNC_SPAN("async").End();
  PROFCTL_MARKER("marker");
  TheRecorder().Flush();
}

void ExpectWholeCapture() {
  Recording recording(kCategories);
  EmitAcrossPass();
  const Collected collected = recording.Stop();
  EXPECT_EQ(recording.consumer().end()->ending, Consumer::Ending::kStopped);
  EXPECT_EQ(recording.dropped(), trace::Dropped{});
  EXPECT_EQ(collected.events.size(), 6);
  EXPECT_TRUE(
      std::ranges::none_of(collected.events, [](const auto& each) { return each.event.cut(); }));
}

TEST(NoMemory, TheArenaIsReservedByTheFirstConsumer) {
  TheRecorder();
  EXPECT_EQ(agent::InstalledArena(), nullptr);
  ExpectWholeCapture();
  EXPECT_NE(agent::InstalledArena(), nullptr);
}

TEST(NoMemory, ACaptureFailsAtAnyAllocationAndTheNextIsWhole) {
  int64_t allowed = 0;
  for (bool failed = true; failed && !HasFailure(); ++allowed) {
    SCOPED_TRACE(allowed);
    allocations_left = allowed;
    const auto consumer = TheRecorder().Subscribe({kCategories, {}, kHourNs}).value();
    while (!consumer->WaitForStart(kHourNs)) continue;
    EmitAcrossPass();
    consumer->Stop();
    TheRecorder().Flush();
    while (consumer->Next() != nullptr) continue;
    failed = consumer->end()->ending == Consumer::Ending::kFailed;
    TheRecorder().Flush();
    EXPECT_FALSE(IsRecording());
    allocations_left = kPlenty;
    ExpectWholeCapture();
  }
  EXPECT_GT(allowed, 20);
}

TEST(NoMemory, TheFlightRecorderFailsToStartOrStartsAgain) {
  allocations_left = 0;
  EXPECT_EQ(agent::FlightRecorder::Start(TheRecorder(), kCategories).status(),
            agent::RecorderFailure());
  allocations_left = kPlenty;
  const auto flight = agent::FlightRecorder::Start(TheRecorder(), kCategories).value();
  allocations_left = 0;
  EmitAcrossPass();
  EXPECT_FALSE(IsRecording());
  allocations_left = kPlenty;
  while (!IsRecording()) std::this_thread::yield();
  EmitAcrossPass();
  const agent::History history = flight->ReadHistory(kHourNs);
  EXPECT_FALSE(history.stale);
  EXPECT_FALSE(history.pieces.empty());
}

}  // namespace
}  // namespace profctl::testing
