// The flight recorder of a recorder with a small cap, so that its ring soon wraps.

#include "agent/consumers/flight_recorder.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "profctl/profctl.h"
#include "tests/agent/numbered.h"
#include "tests/agent/recording.h"

namespace profctl::agent {
namespace {

using testing::Collected;

constexpr size_t kCapBytes = 4 << 20;
constexpr int64_t kAllNs = trace::kMaxTimeNs;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr int kSnapshots = 200;
#else
constexpr int kSnapshots = 1000;
#endif

template <typename Sink>
void Decode(History history, Sink& sink) {
  trace::ChunkDecoder decoder({.from_ns = history.start_ns, .to_ns = history.end_ns});
  trace::DecodedChunk decoded;
  for (std::string chunk; history.Next(chunk);) {
    ASSERT_TRUE(decoder.Decode(chunk, decoded).ok());
    sink.Add(decoded.batch);
  }
  while (decoder.Finish(decoded)) sink.Add(decoded.batch);
}

Collected Events(History history) {
  Collected collected;
  Decode(std::move(history), collected);
  return collected;
}

class Flight : public ::testing::Test {
 protected:
  void TearDown() override {
    flight.reset();
    recorder.Flush();
    EXPECT_FALSE(IsRecording());
  }

  // Emits until everything that came before has been overwritten, slowly enough to drop nothing.
  void Overwrite() {
    for (const int64_t now_ns = recorder.clock().NowNs();
         flight->ReadHistory(kAllNs).whole_from_ns <= now_ns + 100'000'000;) {
      for (int i = 0; i < 10'000; ++i) {
        PROFCTL_SPAN("chatter", "noise", noise *= 0x9e3779b97f4a7c15);
      }
    }
  }

  Recorder& recorder = *Recorder::Start({.memory_bytes = kCapBytes}).value();
  std::unique_ptr<FlightRecorder> flight =
      FlightRecorder::Start(recorder, trace::kStepCategory | trace::kKernelCategory).value();
  uint64_t noise = 1;
};

TEST_F(Flight, AWindowHasWhatEndedInItAndWhatIsOpen) {
  PROFCTL_SPAN("open");
  {
    PROFCTL_SPAN("before");
  }
  const int64_t between_ns = flight->ReadHistory(kAllNs).end_ns;
  const History all = flight->ReadHistory(kAllNs);
  EXPECT_EQ(all.start_ns, all.whole_from_ns);
  const Collected everything = Events(all);
  EXPECT_FALSE(everything.Named("before").event.cut());
  EXPECT_FALSE(everything.Named("open").event.cut_start);
  EXPECT_EQ(everything.Named("open").event.end_ns, all.end_ns);

  const History recent = flight->ReadHistory(all.end_ns - between_ns);
  EXPECT_EQ(recent.end_ns - recent.start_ns, all.end_ns - between_ns);
  EXPECT_EQ(Events(recent).Counts().count("before"), 0);
  EXPECT_TRUE(Events(recent).Named("open").event.cut_start);
}

TEST_F(Flight, AChattyThreadDoesNotPushOutAQuietOneOrAnOldOpenSpan) {
  std::latch emitted(1);
  std::latch seen(1);
  const std::jthread quiet([&] {
    PROFCTL_SPAN("waiting", "for", "ever");
    for (int i = 0; i < 20'000; ++i) {
      PROFCTL_SPAN("burst");
    }
    for (int i = 0; i < 50; ++i) {
      PROFCTL_SPAN("last", testing::kNumberArg, i);
    }
    emitted.count_down();
    seen.wait();
  });
  std::thread([] { PROFCTL_SPAN("exited"); }).join();
  {
    const AsyncSpan request = PROFCTL_ASYNC_SPAN("request");
  }
  emitted.wait();
  Overwrite();
  const History history = flight->ReadHistory(kAllNs);
  seen.count_down();

  const Collected collected = Events(history);
  std::map<std::string, size_t> counts = collected.Counts();
  EXPECT_EQ(counts["last"], 50);
  EXPECT_GT(counts["burst"], 100);
  EXPECT_LT(counts["burst"], 20'000);
  for (const char* name : {"waiting", "exited", "request"}) EXPECT_EQ(counts[name], 1) << name;
  EXPECT_LT(collected.Named("last").event.end_ns, history.whole_from_ns);
  EXPECT_EQ(collected.Named("last").parent, "waiting");
  EXPECT_EQ(collected.Named("waiting").args().Find<std::string_view>("for"), "ever");
  EXPECT_FALSE(collected.Named("waiting").event.cut_start);
}

TEST_F(Flight, ThreadsThatComeAndGoDoNotPushOutALiveOne) {
  std::latch emitted(1);
  std::latch seen(1);
  const std::jthread quiet([&] {
    {
      PROFCTL_SPAN("last");
    }
    emitted.count_down();
    seen.wait();
  });
  emitted.wait();
  for (int i = 0; i < 1000; ++i) {
    std::thread([] { PROFCTL_SPAN("request"); }).join();
    if (i % 100 == 0) recorder.Flush();
  }
  Overwrite();
  std::map<std::string, size_t> counts = Events(flight->ReadHistory(kAllNs)).Counts();
  seen.count_down();
  EXPECT_EQ(counts["last"], 1);
  EXPECT_LT(counts["request"], 1000);
}

TEST_F(Flight, ACaptureBesideItLosesNothingAndTheRingStaysInItsShare) {
  Overwrite();
  testing::Recording capture;
  for (int i = 0; i < 1000; ++i) {
    PROFCTL_SPAN("both");
  }
  const History history = flight->ReadHistory(kAllNs);
  EXPECT_EQ(capture.Stop().Counts()["both"], 1000);
  EXPECT_EQ(capture.dropped().total(), 0);
  EXPECT_EQ(Events(history).Counts()["both"], 1000);
  EXPECT_TRUE(IsRecording());
  size_t bytes = 0;
  for (const History::Piece& piece : history.pieces) bytes += piece.chunk->bytes.size();
  EXPECT_GT(bytes, recorder.ring_bytes() / 2);
  EXPECT_LT(bytes, recorder.ring_bytes());
}

TEST_F(Flight, ItCountsOnlyTheDropsOfItsWindow) {
  std::vector<profctl_span> spans;
  spans.reserve(trace::kMaxDepth + 3);
  for (size_t i = 0; i < trace::kMaxDepth + 3; ++i) {
    spans.push_back(profctl_span_begin_dynamic(PROFCTL_KIND_SPAN, {"deep", 4}, nullptr, 0));
  }
  profctl_span_end(spans.front());
  EXPECT_EQ(flight->ReadHistory(kAllNs).dropped.too_deep, 3);
  Overwrite();
  EXPECT_EQ(flight->ReadHistory(kAllNs).dropped.too_deep, 0);
}

// Emits as fast as it can. With `drops` it does not wait for the drain when the buffers are full.
class FlightUnderLoad : public Flight, public ::testing::WithParamInterface<bool> {};

TEST_P(FlightUnderLoad, AThousandSnapshotsLoseNothingUncountedAndRepeatNothing) {
  constexpr int64_t kSpansThatFit = 20'000;
  const bool drops = GetParam();
  std::atomic<int64_t> emitted = -1;
  std::atomic<int64_t> drained = -1;
  std::atomic<int> taken = 0;
  std::atomic<uint64_t> spans = 0;
  const auto emit = [&](const std::stop_token& stop) {
    for (int64_t n = 0, before_ns = 0; !stop.stop_requested();) {
      if (!drops && n > drained + kSpansThatFit) {
        std::this_thread::yield();
        continue;
      }
      {
        const int64_t earlier_ns = std::exchange(before_ns, recorder.clock().NowNs());
        PROFCTL_SPAN("numbered", testing::kNumberArg, n, testing::kBeforeArg, earlier_ns);
      }
      emitted.store(n++, std::memory_order_release);
    }
  };
  const auto take = [&] {
    while (taken++ < (drops ? kSnapshots / 10 : kSnapshots) || spans == 0) {
      const int64_t had = emitted.load(std::memory_order_acquire);
      const History history = flight->ReadHistory(taken % 20 == 0 ? kAllNs : 15'000'000);
      testing::NumberCheck check(history.whole_from_ns);
      Decode(history, check);
      spans += check.spans();
      ASSERT_EQ(check.repeated(), 0);
      ASSERT_LE(check.gaps(), history.dropped.total());
      if (drops || history.stale) continue;
      drained = had;
      ASSERT_EQ(history.dropped.total(), 0);
      for (const auto& [track, last] : check.last_numbers()) ASSERT_GE(last, had);
    }
  };
  const std::jthread load(emit);
  const std::jthread other(take);
  take();
}

INSTANTIATE_TEST_SUITE_P(Drops, FlightUnderLoad, ::testing::Bool());

}  // namespace
}  // namespace profctl::agent
