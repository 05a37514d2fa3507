#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <atomic>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "agent/record/progress.h"
#include "profctl/profctl.h"
#include "tests/agent/recording.h"

namespace profctl::agent {
namespace {

using testing::Collected;
using testing::CollectedEvent;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::Pair;
using testing::Recording;

profctl_span Begin(const char* name) {
  return profctl_span_begin_dynamic(PROFCTL_KIND_SPAN, profctl_text_of(name), nullptr, 0);
}

TEST(Recorder, EvaluatesNothingWhileOff) {
  int evaluated = 0;
  const auto record = [&evaluated] {
    PROFCTL_SPAN("span", "n", ++evaluated);
    PROFCTL_SPAN_DYNAMIC(std::to_string(++evaluated));
    PROFCTL_COUNTER("counter", ++evaluated);
    PROFCTL_MARKER("marker", "n", ++evaluated);
    const AsyncSpan span = PROFCTL_ASYNC_SPAN("async", "n", ++evaluated);
  };
  record();
  EXPECT_EQ(evaluated, 0);
  EXPECT_EQ(Begin("called while off"), 0U);
  Recording recording;
  record();
  EXPECT_EQ(evaluated, 5);
  EXPECT_EQ(recording.Stop().events.size(), 5U);
  EXPECT_FALSE(IsRecording());
}

TEST(Recorder, TimesSpansByTheWorkersClock) {
  Recording recording;
  int64_t times[4] = {MonotonicNs()};
  {
    PROFCTL_SPAN("timed");
    times[1] = MonotonicNs();
    recording.CatchUp();
    times[2] = MonotonicNs();
  }
  times[3] = MonotonicNs();
  const trace::Event event = recording.Stop().Named("timed").event;
  constexpr int64_t kConversionNs = 20'000;
  EXPECT_GE(event.start_ns, times[0] - kConversionNs);
  EXPECT_LE(event.start_ns, times[1] + kConversionNs);
  EXPECT_GE(event.end_ns, times[2] - kConversionNs);
  EXPECT_LE(event.end_ns, times[3] + kConversionNs);
}

// Threads number their spans while captures come and go. Within a capture no number is missing,
// and no whole span is in two.
TEST(Recorder, LosesAndRepeatsNothingWhileCapturesToggle) {
  // A quota keeps what is recorded within the buffers, however long the drain is held up.
  constexpr int kQuota = 4000;
  std::atomic<int> quota = 0;
  std::atomic<bool> done = false;
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&done, &quota, thread] {
      const auto nap = [] { std::this_thread::sleep_for(std::chrono::microseconds(100)); };
      for (int64_t n = 0; !done; ++n) {
        // Relaxed, so that it hides no race from a sanitizer.
        while (IsRecording() && quota.fetch_sub(1, std::memory_order_relaxed) <= 0) nap();
        PROFCTL_SPAN("numbered", "thread", thread, "n", n);
        PROFCTL_SPAN("inner");
        if (n % 8 == 0) nap();
      }
    });
  }
  std::map<int64_t, int64_t> last;
  for (int capture = 0; capture < 30; ++capture) {
    quota.store(kQuota, std::memory_order_relaxed);
    Recording recording;
    recording.ReadChunk();
    quota.store(kQuota, std::memory_order_relaxed);  // Keeps them recording at the stop.
    std::set<int64_t> seen;
    for (const CollectedEvent& span : recording.Stop().events) {
      if (span.name != "numbered" || span.event.cut()) continue;
      EXPECT_EQ(span.event.depth, 0);
      const int64_t thread = span.args().Find<int64_t>("thread").value();
      const int64_t n = span.args().Find<int64_t>("n").value();
      const int64_t before = std::exchange(last.try_emplace(thread, -1).first->second, n);
      EXPECT_TRUE(seen.insert(thread).second ? n > before : n == before + 1)
          << n << " after " << before;
    }
    EXPECT_EQ(recording.dropped().total(), 0U);
  }
  done = true;
  EXPECT_EQ(last.size(), threads.size());
}

TEST(Recorder, EachConsumerHasItsOwnWindowAndCategories) {
  const auto record = [](const char* when) {
    PROFCTL_COLLECTIVE(when, "consumers");
    PROFCTL_SPAN_DYNAMIC(std::string(when) + " kernel");
    // Keeps events clear of the microsecond by which windows are widened.
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  };
  Recording steps(trace::kStepCategory);
  record("first");
  Recording kernels(trace::kKernelCategory);
  record("both");
  EXPECT_THAT(steps.Stop().Counts(), ElementsAre(Pair("both", 1), Pair("first", 1)));
  record("second");
  EXPECT_THAT(kernels.Stop().Counts(),
              ElementsAre(Pair("both kernel", 1), Pair("second kernel", 1)));
}

TEST(Recorder, KeepsTheEventsOfThreadsThatExit) {
  Recording recording;
  for (int i = 0; i < 200; ++i) {
    std::thread([] {
      struct RecordsWhenDestroyed {
        ~RecordsWhenDestroyed() { PROFCTL_SPAN("destructor"); }
      };
      thread_local RecordsWhenDestroyed late;
      pthread_setname_np(pthread_self(), "short-lived");
      Begin("left open");
    }).join();
  }
  const Collected collected = recording.Stop();
  EXPECT_THAT(collected.Counts(), ElementsAre(Pair("destructor", 200), Pair("left open", 200)));
  EXPECT_TRUE(collected.Named("left open").event.cut_end);
  EXPECT_EQ(collected.Named("left open").track_name, "short-lived");
}

TEST(Recorder, SpansEndedOutOfOrderOrOnAnotherThreadStillNest) {
  Recording recording;
  {
    PROFCTL_SPAN("root");
    const profctl_span outer = Begin("outer");
    const profctl_span inner = Begin("inner");
    std::thread([inner] {
      PROFCTL_SPAN("elsewhere");
      profctl_span_end(inner);
    }).join();
    profctl_span_end(outer);
    profctl_span_end(inner);
    profctl_span_end(0);
    PROFCTL_SPAN("after");
  }
  const Collected collected = recording.Stop();
  ASSERT_EQ(collected.events.size(), 5U);
  for (const CollectedEvent& span : collected.events) {
    EXPECT_EQ(span.event.cut(), span.name == "inner") << span.name;
  }
  EXPECT_EQ(recording.dropped().out_of_order, 2U);
  EXPECT_EQ(collected.Named("inner").event.depth, 2);
  EXPECT_EQ(collected.Named("after").event.depth, 1);
}

TEST(Recorder, AFibersSpanThatOutlivesAnothersIsCutAndCounted) {
  constexpr size_t kRounds = 1000;  // Enough to cross buffers.
  Recording recording;
  for (size_t i = 0; i < kRounds; ++i) {
    const profctl_span first = Begin("first");
    const profctl_span second = Begin("second");
    profctl_span_end(first);
    profctl_span_end(second);
  }
  const Collected collected = recording.Stop();
  ASSERT_EQ(collected.events.size(), 2 * kRounds);
  for (const CollectedEvent& span : collected.events) {
    ASSERT_EQ(span.event.cut_end, span.name == "second");
  }
  EXPECT_EQ(recording.dropped().out_of_order, kRounds);
}

TEST(Recorder, SpansThatEndOnOtherThreadsGetLanesOnWhichTheyNeverOverlap) {
  Recording recording;
  std::vector<AsyncSpan> spans;
  spans.reserve(1000);
  for (int i = 0; i < 1000; ++i) {
    spans.push_back(PROFCTL_ASYNC_SPAN("request", "id", i));
    if (i >= 10) std::thread([span = std::move(spans[i - 10])]() mutable { span.End(); }).join();
    if (i == 500) recording.CatchUp();
  }
  std::map<uint64_t, int64_t> lane_ends;
  std::set<int64_t> ids;
  for (const CollectedEvent& span : recording.Stop().events) {
    const int64_t id = span.args().Find<int64_t>("id").value();
    EXPECT_TRUE(ids.insert(id).second);
    EXPECT_EQ(span.event.cut_end, id >= 990);
    EXPECT_EQ(span.tid, 0U);
    EXPECT_GE(span.event.start_ns, std::exchange(lane_ends[span.track], span.event.end_ns));
  }
  EXPECT_EQ(ids.size(), 1000U);
  EXPECT_LT(lane_ends.size(), 100U);
}

void Recurse(int depth, const std::string& text) {
  PROFCTL_SPAN_DYNAMIC(text, "a", text);
  if (depth > 1) Recurse(depth - 1, text);
}

TEST(Recorder, CountsSpansNestedPastTheLimit) {
  Recording recording;
  Recurse(300, "deep");
  EXPECT_EQ(recording.Stop().events.size(), trace::kMaxDepth);
  EXPECT_EQ(recording.dropped().too_deep, 300 - trace::kMaxDepth);
}

TEST(Recorder, TheLargestOpenSpansStillFitInChunks) {
  Recording recording;
  const std::string text(5000, 'x');
  const profctl_arg arg{
      profctl_text_of("a"), PROFCTL_ARG_TEXT, {.text_value = profctl_text_of(text.c_str())}};
  std::vector<profctl_span> open;
  open.reserve(trace::kMaxDepth);
  while (open.size() < trace::kMaxDepth) {
    open.push_back(profctl_span_begin_dynamic(PROFCTL_KIND_SPAN, arg.value.text_value, &arg, 1));
  }
  recording.CatchUp();
  profctl_span_end(open.front());
  const Collected collected = recording.Stop();
  ASSERT_EQ(collected.events.size(), trace::kMaxDepth);
  EXPECT_THAT(collected.events.back().name, EndsWith("x...[cut from 5000 bytes]"));
  EXPECT_EQ(collected.events.front().args().Find<uint64_t>("[arguments cut]"), 1U);
}

TEST(Recorder, SaysHowManyArgumentsHadNoRoomAndCutsBetweenCharacters) {
  Recording recording;
  std::string text = "x";
  for (int i = 0; i < 1000; ++i) text += "é";
  PROFCTL_MARKER("full", "a", text, "b", text, "c", text, "d", 4);
  const CollectedEvent marker = recording.Stop().Named("full");
  EXPECT_THAT(std::string(marker.args().Find<std::string_view>("a").value()),
              EndsWith("é...[cut from 2001 bytes]"));
  EXPECT_EQ(marker.args().Find<uint64_t>("[arguments cut]"), 2U);
}

TEST(Recorder, RecordsSitesPastTheTablesLimits) {
  Recording recording;
  std::vector<profctl_site> sites(20'000);
  for (size_t i = 0; i < sites.size(); ++i) {
    const std::string name = std::string(i == 0 ? 500 : 0, 'x') + std::to_string(i);
    profctl_span_end(
        profctl_span_begin(&sites[i], PROFCTL_KIND_SPAN, profctl_text_of(name.c_str())));
  }
  const std::map<std::string, size_t> counts = recording.Stop().Counts();
  EXPECT_EQ(counts.size(), sites.size());
  EXPECT_TRUE(counts.contains(std::string(500, 'x') + "0") && counts.contains("19999"));
}

TEST(Progress, CountsEachGroupAndPeerApartWhetherOrNotAnythingRecords) {
  for (int i = 0; i < 3; ++i) {
    PROFCTL_COLLECTIVE("all_reduce", "dp");
    PROFCTL_SEND("dp", 1);
  }
  Recording recording;
  {
    PROFCTL_COLLECTIVE("broadcast", "dp");
    PROFCTL_COLLECTIVE("given", "tp", 40);
    PROFCTL_COLLECTIVE("follows", "tp");
    PROFCTL_SEND("dp", 1);
    PROFCTL_RECEIVE("dp", 1);
  }
  std::map<std::string, int64_t> sequences;
  for (const CollectedEvent& span : recording.Stop().events) {
    sequences[span.name] = span.args().Find<int64_t>(trace::kSequenceArg).value();
  }
  EXPECT_THAT(sequences, ElementsAre(Pair("broadcast", 3), Pair("follows", 41), Pair("given", 40),
                                     Pair("receive", 0), Pair("send", 3)));
}

TEST(Progress, IsReadWhileItIsWritten) {
  std::atomic<bool> done = false;
  const std::jthread job([&done] {
    for (int64_t step = 0; !done; ++step) {
      PROFCTL_STEP(step);
    }
    profctl_step_begin(-5);
  });
  for (int64_t last = 0; last < 20'000;) {
    if (const auto step = ReadProgress().step) {
      EXPECT_GE(step->number, std::exchange(last, step->number));
    }
  }
  done = true;
  while (ReadProgress().step->number != -5) std::this_thread::yield();
  EXPECT_TRUE(ReadProgress().step->inside);
}

}  // namespace

}  // namespace profctl::agent
