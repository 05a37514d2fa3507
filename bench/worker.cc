// The program that the benchmarks measure. bench/run.py builds it against the installed tree, as a
// user would. It prints its port, then reads one command a line and answers each with a line.

#include <profctl/profctl.h>
#include <x86intrin.h>

#include <chrono>
#include <cstdint>
#include <ctime>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace {

// Keeps the compiler from merging or removing the iterations of a loop.
inline void Barrier() { asm volatile("" ::: "memory"); }

[[gnu::noinline, gnu::aligned(64)]] void EmptyLoop(int64_t count) {
  for (int64_t i = 0; i < count; ++i) Barrier();
}

[[gnu::noinline, gnu::aligned(64)]] void TickReads(int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t start = __rdtsc();
    asm volatile("" : : "r"(start) : "memory");
    const uint64_t end = __rdtsc();
    asm volatile("" : : "r"(end) : "memory");
  }
}

[[gnu::noinline, gnu::aligned(64)]] void Spans(int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    PROFCTL_SPAN("empty");
    Barrier();
  }
}

double CpuNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (static_cast<double>(now.tv_sec) * 1e9) + static_cast<double>(now.tv_nsec);
}

// Prints the thread's CPU time for one iteration of each loop, batch by batch, in turn.
void Compare(void (*baseline)(int64_t), int64_t batches, int64_t count) {
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (const auto loop : {baseline, Spans}) {
      const double start_ns = CpuNs(CLOCK_THREAD_CPUTIME_ID);
      loop(count);
      std::cout << (CpuNs(CLOCK_THREAD_CPUTIME_ID) - start_ns) / static_cast<double>(count) << ' ';
    }
  }
}

// Emits `count` spans in each millisecond for as long as a capture lasts, and prints how many.
void Pace(int64_t count) {
  while (!profctl::IsRecording()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  int64_t emitted = 0;
  for (auto next = std::chrono::steady_clock::now(); profctl::IsRecording(); emitted += count) {
    Spans(count);
    std::this_thread::sleep_until(next += std::chrono::milliseconds(1));
  }
  std::cout << emitted;
}

// Arithmetic in which each operation waits for the last, so that its speed is steady.
[[gnu::noinline, gnu::aligned(64)]] void Compute(int64_t count) {
  uint64_t state = 1;
  for (int64_t i = 0; i < count; ++i) {
    state = (state ^ (state >> 7)) * 0x9e3779b97f4a7c15;
    asm volatile("" : "+r"(state));
  }
}

// Prints the wall time that `threads` take for `pieces` of computing each, in a span or bare.
void Work(int64_t threads, int64_t pieces, int64_t count, bool in_spans) {
  const auto work = [=] {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      if (in_spans) {
        PROFCTL_SPAN("piece");
        Compute(count);
      } else {
        Compute(count);
      }
    }
  };
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> others;
  for (int64_t i = 1; i < threads; ++i) others.emplace_back(work);
  work();
  for (std::thread& other : others) other.join();
  std::cout << std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main() {
  const profctl::Server server = profctl::Serve();
  std::cout << (server ? std::to_string(server.port()) : server.error()) << '\n' << std::flush;
  for (std::string command; std::cin >> command; std::cout << '\n' << std::flush) {
    int64_t batches = 0;
    int64_t count = 0;
    if (command == "is_recording") {
      std::cout << profctl::IsRecording();
    } else if (command == "pace" && std::cin >> count) {
      Pace(count);
    } else if (int64_t threads = 0; command == "work" || command == "work_in_spans") {
      if (std::cin >> threads >> batches >> count) Work(threads, batches, count, command != "work");
    } else if (std::cin >> batches >> count) {
      Compare(command == "against_ticks" ? TickReads : EmptyLoop, batches, count);
    }
  }
}
