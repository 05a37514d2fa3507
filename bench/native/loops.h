// The loops that every measured program has, and how they are timed. `Tracer` supplies the spans:
//
//   struct Tracer {
//     template <int kName, typename Body> static void Span(Body body);  // kName is 0 to kNames.
//   };

#ifndef PROFCTL_BENCH_NATIVE_LOOPS_H_
#define PROFCTL_BENCH_NATIVE_LOOPS_H_

#include <x86intrin.h>

#include <array>
#include <cstdint>
#include <ctime>
#include <iostream>
#include <string_view>
#include <utility>

namespace bench {

using Loop = void (*)(int64_t count);

// Mixed spans have these many names. The name after them is the empty span's.
inline constexpr int kNames = 8;

// Keeps the compiler from merging or removing the iterations of a loop.
inline void Barrier() { asm volatile("" ::: "memory"); }

struct NoTracer {
  template <int kName, typename Body>
  static void Span(Body body) {
    body();
  }
};

// The floor under any tracer.
struct TwoReads {
  template <int kName, typename Body>
  static void Span(Body body) {
    asm volatile("" : : "r"(__rdtsc()) : "memory");
    body();
    asm volatile("" : : "r"(__rdtsc()) : "memory");
  }
};

template <typename Tracer>
[[gnu::noinline, gnu::aligned(64)]] void EmptySpans(int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    asm volatile("" : "+r"(i));  // Or GCC would count the empty loop in twos.
    Tracer::template Span<kNames>([] { Barrier(); });
  }
}

// Shared, so that its speed does not depend on where a copy of it lies.
[[gnu::noinline, gnu::aligned(64)]] inline void Spin(uint64_t turns) {
  for (uint64_t i = 0; i < turns; ++i) Barrier();
}

template <typename Tracer, int kName>
[[gnu::noinline]] void MixedSpan(uint64_t turns) {
  asm volatile("" : : "i"(kName));  // Or the linker could fold the untraced ones into one.
  Tracer::template Span<kName>([turns] { Spin(turns); });
}

template <typename Tracer, int... kName>
constexpr auto MixedTable(std::integer_sequence<int, kName...> /*names*/) {
  return std::array{MixedSpan<Tracer, kName>...};
}

// Each has a random name, and a body of 0 to 4,095 turns. Every tracer draws the same numbers.
template <typename Tracer>
[[gnu::noinline, gnu::aligned(64)]] void MixedSpans(int64_t count) {
  static constexpr auto kSpans = MixedTable<Tracer>(std::make_integer_sequence<int, kNames>());
  static uint64_t state = 1;
  for (int64_t i = 0; i < count; ++i) {
    state = (state * 6364136223846793005U) + 1442695040888963407U;
    kSpans[(state >> 40) % kNames](state >> 52);
  }
}

inline int64_t NowNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (now.tv_sec * 1'000'000'000) + now.tv_nsec;
}

// The thread's CPU time for one iteration.
inline double CostNs(Loop loop, int64_t count) {
  const int64_t start_ns = NowNs(CLOCK_THREAD_CPUTIME_ID);
  loop(count);
  return static_cast<double>(NowNs(CLOCK_THREAD_CPUTIME_ID) - start_ns) /
         static_cast<double>(count);
}

// Reads `BATCHES COUNT`, and prints the cost of each loop, batch by batch, in turn.
inline void Compare(Loop baseline, Loop spans) {
  int64_t batches = 0;
  int64_t count = 0;
  std::cin >> batches >> count;
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (const Loop loop : {baseline, spans}) std::cout << CostNs(loop, count) << ' ';
  }
}

// Answers the commands that are the same for every tracer. Returns false for another.
template <typename Tracer>
bool AnswerCommon(std::string_view command) {
  if (command == "against_empty_loop") {
    Compare(EmptySpans<NoTracer>, EmptySpans<Tracer>);
  } else if (command == "against_ticks") {
    Compare(EmptySpans<TwoReads>, EmptySpans<Tracer>);
  } else if (command == "against_bodies") {
    Compare(MixedSpans<NoTracer>, MixedSpans<Tracer>);
  } else if (command == "other_threads_ns") {
    const int64_t own_ns = NowNs(CLOCK_THREAD_CPUTIME_ID);
    std::cout << NowNs(CLOCK_PROCESS_CPUTIME_ID) - own_ns;
  } else {
    return false;
  }
  return true;
}

}  // namespace bench

#endif  // PROFCTL_BENCH_NATIVE_LOOPS_H_
