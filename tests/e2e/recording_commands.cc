// The test worker's commands that record events.

#include <pthread.h>

#include <latch>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/system_clock.h"
#include "tests/e2e/worker_commands.h"

namespace profctl::testing {
namespace {

std::string NextText(std::istream& words) {
  std::string text;
  return absl::HexStringToBytes(Next<std::string>(words), &text) ? text : "bad hex";
}

void EmitSpans(int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    PROFCTL_SPAN("work");
  }
}

// About 2 kB that hardly compress.
void EmitHeavySpan() {
  thread_local std::mt19937_64 random(MonotonicNs());
  uint64_t noise[224];
  for (uint64_t& word : noise) word = random();
  const std::string_view bytes(reinterpret_cast<const char*>(noise), sizeof noise);
  PROFCTL_SPAN("heavy", "a", bytes.substr(0, sizeof noise / 2), "b",
               bytes.substr(sizeof noise / 2));
}

void EmitOneOfEach() {
  PROFCTL_STEP(7);
  PROFCTL_PHASE("phase");
  PROFCTL_SPAN("typed", "int", -3, "uint", 4U, "double", 0.5, "bool", true, "text", "five");
  PROFCTL_SPAN_DYNAMIC(std::string("dyna") + "mic");
  {
    PROFCTL_COLLECTIVE("all_reduce", "dp");
  }
  {
    PROFCTL_SEND("pp", 3);
  }
  PROFCTL_COUNTER("loss", 1.25);
  PROFCTL_MARKER("checkpoint", "path", "/a");
  AsyncSpan request = PROFCTL_ASYNC_SPAN("request", "id", 9);
  std::thread([request = std::move(request)]() mutable { request.End(); }).join();
}

// Steps are numbered by the host's clock, so that workers agree on them as a real job's do.
void StepForever(int64_t period_us, int64_t lag_steps) {
  for (int64_t step = MonotonicNs() / 1000 / period_us;; ++step) {
    PROFCTL_STEP(step - lag_steps);
    EmitSpans(3);
    SleepUs(((step + 1) * period_us) - (MonotonicNs() / 1000));
  }
}

// The true time of the first marker of a pair lies between the two arguments.
void TellTrueTimeForever() {
  for (;; SleepUs(2000)) {
    PROFCTL_MARKER("before", "true_ns", MonotonicNs());
    PROFCTL_MARKER("after", "true_ns", MonotonicNs());
  }
}

// All threads are alive at once. With `stay` they then block for good, inside a span.
void RunThreads(int64_t count, int64_t spans, bool stay) {
  const auto emitted = std::make_shared<std::latch>(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    threads.emplace_back([=] {
      PROFCTL_SPAN("thread");
      EmitSpans(spans);
      emitted->arrive_and_wait();
      if (!stay) return;
      pthread_setname_np(pthread_self(), "parked");
      SleepUs(3'600'000'000);
    });
  }
  emitted->wait();
  for (std::thread& thread : threads) stay ? thread.detach() : thread.join();
}

void AddBackgroundCommands(Commands& commands) {
  const auto forever = [](std::function<void()> body) {
    std::thread([body = std::move(body)] {
      for (;;) body();
    }).detach();
    return "";
  };
  commands["steps"] = [=](std::istream& words) {
    const int64_t period_us = Next(words);
    return forever([period_us, lag = Next(words)] { StepForever(period_us, lag); });
  };
  commands["tell_time"] = [=](std::istream&) { return forever(TellTrueTimeForever); };
  commands["flood"] = [=](std::istream&) {
    return forever([] {
      for (int i = 0; i < 100; ++i) EmitHeavySpan();
      SleepUs(500);
    });
  };
  // Emits spans as fast as it can, numbered as tests/agent/numbered.h expects.
  commands["numbered"] = [=](std::istream&) {
    return forever([] {
      for (int64_t n = 0, before_ns = 0;; ++n) {
        const int64_t earlier_ns = std::exchange(before_ns, WallNs());
        PROFCTL_SPAN("numbered", "n", n, "before_ns", earlier_ns);
      }
    });
  };
  commands["churn"] = [=](std::istream&) {
    return forever([] {
      std::thread([] {
        EmitOneOfEach();
        EmitSpans(1000);
      }).join();
      SleepUs(200);
    });
  };
}

}  // namespace

void AddRecordingCommands(Commands& commands) {
  AddBackgroundCommands(commands);
  commands["is_recording"] = [](std::istream&) { return IsRecording() ? "1" : "0"; };
  commands["spans"] = [](std::istream& words) { return EmitSpans(Next(words)), ""; };
  commands["one_of_each"] = [](std::istream&) { return EmitOneOfEach(), ""; };
  commands["heavy"] = [](std::istream& words) {
    for (int64_t left = Next(words); left > 0; --left) EmitHeavySpan();
    return "";
  };
  commands["named"] = [](std::istream& words) {
    const std::string text = NextText(words);
    PROFCTL_SPAN_DYNAMIC(text, text, text);
    return "";
  };
  commands["huge"] = [](std::istream& words) {
    PROFCTL_SPAN("huge", "blob", std::string(Next(words), 'x'));
    return "";
  };
  commands["threads"] = [](std::istream& words) {
    const int64_t count = Next(words);
    const int64_t spans = Next(words);
    return RunThreads(count, spans, Next<std::string>(words) == "stay"), "";
  };
  static std::vector<profctl_span> open;
  commands["begin"] = [](std::istream& words) {
    const auto name = Next<std::string>(words);
    open.push_back(
        profctl_span_begin_dynamic(PROFCTL_KIND_SPAN, {name.data(), name.size()}, nullptr, 0));
    return "";
  };
  commands["end"] = [](std::istream&) {
    profctl_span_end(open.back());
    return open.pop_back(), "";
  };
  commands["hang_in_collective"] = [](std::istream& words) {
    profctl_step_begin(Next(words));
    profctl_collective_begin(profctl_text_of("all_reduce"), profctl_text_of("dp"), Next(words));
    return "";
  };
  commands["identify"] = [](std::istream& words) {
    SetRank(Next<int>(words), 8);
    return SetRole(Next<std::string>(words)), "";
  };
}

}  // namespace profctl::testing
