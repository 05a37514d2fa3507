// The program that the benchmarks measure. bench/programs.py builds it against the installed tree,
// as a user would. It prints its port, then reads one command a line and answers each with a line.
// With an argument it does not serve.

#include <profctl/profctl.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "bench/native/loops.h"

namespace bench {
namespace {

using std::chrono::steady_clock;

// A span's name must be a literal.
#define SPAN_IF(number, name)        \
  if constexpr (kName == (number)) { \
    PROFCTL_SPAN(name);              \
    body();                          \
  }

struct Profctl {
  template <int kName, typename Body>
  [[gnu::always_inline]] static void Span(Body body) {
    SPAN_IF(0, "load");
    SPAN_IF(1, "decode");
    SPAN_IF(2, "embed");
    SPAN_IF(3, "attend");
    SPAN_IF(4, "project");
    SPAN_IF(5, "normalize");
    SPAN_IF(6, "reduce");
    SPAN_IF(7, "store");
    SPAN_IF(kNames, "empty");
  }
};

int64_t Read() {
  int64_t number = 0;
  std::cin >> number;
  return number;
}

int64_t NsSince(steady_clock::time_point start) {
  return std::chrono::nanoseconds(steady_clock::now() - start).count();
}

void BareSteps() {
  const int64_t steps = Read();
  const steady_clock::time_point start = steady_clock::now();
  for (int64_t step = 0; step < steps; ++step) {
    PROFCTL_STEP(step);
    PROFCTL_PHASE("backward");
    PROFCTL_COLLECTIVE("all_reduce", "dp");
  }
  std::cout << NsSince(start);
}

template <typename Work>
void OnThreads(int64_t threads, const Work& work) {
  std::vector<std::thread> others;
  others.reserve(threads);
  for (int64_t i = 1; i < threads; ++i) others.emplace_back(work, i);
  work(0);
  for (std::thread& other : others) other.join();
}

// THREADS BATCHES COUNT: as Compare, on threads that start each loop together. They rest after a
// batch, since the drain may have no core of its own.
void Together() {
  const int64_t threads = Read();
  const int64_t batches = Read();
  const int64_t count = Read();
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, threads);
  std::vector<std::vector<double>> costs(threads);
  OnThreads(threads, [&](int64_t thread) {
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (const Loop loop : {EmptySpans<TwoReads>, EmptySpans<Profctl>}) {
        pthread_barrier_wait(&barrier);
        costs[thread].push_back(CostNs(loop, count));
      }
      std::this_thread::sleep_for(std::chrono::nanoseconds(20 * count));
    }
  });
  pthread_barrier_destroy(&barrier);
  for (const std::vector<double>& own : costs) {
    for (const double cost : own) std::cout << cost << ' ';
  }
}

template <typename Tracer>
[[gnu::noinline]] void TimeEach(uint32_t* ticks, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t start = __rdtsc();
    Tracer::template Span<kNames>([] { Barrier(); });
    ticks[i] = std::min<uint64_t>(__rdtsc() - start, UINT32_MAX);
  }
}

// BATCHES COUNT: prints the 99.99th percentile of the wall time of two reads, and of one span.
void Tail() {
  const int64_t batches = Read();
  const int64_t count = Read();
  std::vector<uint32_t> reads(batches * count, 1);
  std::vector<uint32_t> spans = reads;
  const auto start = steady_clock::now();
  const uint64_t start_ticks = __rdtsc();
  for (int64_t batch = 0; batch < batches; ++batch) {
    TimeEach<TwoReads>(&reads[batch * count], count);
    TimeEach<Profctl>(&spans[batch * count], count);
  }
  const double ns_per_tick =
      static_cast<double>(NsSince(start)) / static_cast<double>(__rdtsc() - start_ticks);
  for (std::vector<uint32_t>* ticks : {&reads, &spans}) {
    const auto percentile = ticks->end() - (batches * count / 10'000);
    std::nth_element(ticks->begin(), percentile, ticks->end());
    std::cout << *percentile * ns_per_tick << ' ';
  }
}

// COUNT: emits so many spans in each millisecond while a capture lasts, and prints how many.
void Pace() {
  const int64_t count = Read();
  while (!profctl::IsRecording()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  int64_t emitted = 0;
  for (auto next = steady_clock::now(); profctl::IsRecording(); emitted += count) {
    EmptySpans<Profctl>(count);
    std::this_thread::sleep_until(next += std::chrono::milliseconds(1));
  }
  std::cout << emitted;
}

// BATCHES COUNT: emits at most one batch in each millisecond, and prints the wall time.
void Emit() {
  const int64_t batches = Read();
  const int64_t count = Read();
  const auto start = steady_clock::now();
  for (int64_t batch = 1; batch <= batches; ++batch) {
    EmptySpans<Profctl>(count);
    std::this_thread::sleep_until(start + std::chrono::milliseconds(batch));
  }
  std::cout << NsSince(start);
}

// Arithmetic in which each operation waits for the last, so that its speed is steady.
[[gnu::noinline, gnu::aligned(64)]] void Compute(int64_t count) {
  uint64_t state = 1;
  for (int64_t i = 0; i < count; ++i) {
    state = (state ^ (state >> 7)) * 0x9e3779b97f4a7c15;
    asm volatile("" : "+r"(state));
  }
}

// THREADS PIECES COUNT: prints the wall time of so many pieces of computing on each thread.
void Work(bool in_spans) {
  const int64_t threads = Read();
  const int64_t pieces = Read();
  const int64_t count = Read();
  const auto start = steady_clock::now();
  OnThreads(threads, [=](int64_t /*thread*/) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      if (in_spans) {
        PROFCTL_SPAN("piece");
        Compute(count);
      } else {
        Compute(count);
      }
    }
  });
  std::cout << NsSince(start);
}

void WorkInSteps() {
  const int64_t steps = Read();
  const int64_t count = Read();
  const auto start = steady_clock::now();
  for (int64_t step = 0; step < steps; ++step) {
    PROFCTL_STEP(step);
    Compute(count);
  }
  std::cout << NsSince(start);
}

void AnswerCommands() {
  for (std::string command; std::cin >> command; std::cout << '\n' << std::flush) {
    if (command == "is_recording") {
      std::cout << profctl::IsRecording();
    } else if (command == "together") {
      Together();
    } else if (command == "tail") {
      Tail();
    } else if (command == "pace") {
      Pace();
    } else if (command == "emit") {
      Emit();
    } else if (command == "bare_steps") {
      BareSteps();
    } else if (command == "work_in_steps") {
      WorkInSteps();
    } else if (command == "work" || command == "work_in_spans") {
      Work(command != "work");
    } else if (!AnswerCommon<Profctl>(command)) {
      std::cout << "there is no command " << command;
    }
  }
}

}  // namespace
}  // namespace bench

// Visible, for loader.cc.
[[gnu::visibility("default")]] int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    std::cout << "not serving\n" << std::flush;
    bench::AnswerCommands();
    return 0;
  }
  const profctl::Server server = profctl::Serve();
  std::cout << (server ? std::to_string(server.port()) : server.error()) << '\n' << std::flush;
  bench::AnswerCommands();
  return 0;
}
