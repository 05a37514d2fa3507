// One rank of a synchronous job that mostly sleeps, and whose fault can be chosen while it runs.
//
//   job SOCKET...    the descriptors of its connections to the other ranks
//
// It prints its port, and trains on its main thread. A line of input names the fault, and is
// answered with "ok": "sleep", "work" or "gc". "large_batch" and "idle" are for all ranks
// alike: more work in each step, or a longer sleep.

#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "profctl/profctl.h"

namespace job {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

enum class Fault : uint8_t { kNone, kSleep, kWork, kGc, kLargeBatch, kIdle };

constexpr milliseconds kFaultTime{40};

// Work is measured in CPU time, so that it is the same on any machine.
nanoseconds CpuTime() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + nanoseconds(now.tv_nsec);
}

[[gnu::always_inline]] inline void Compute(milliseconds time) {
  volatile uint64_t state = 1;
  for (const nanoseconds end = CpuTime() + time; CpuTime() < end;) {
    for (int i = 0; i < 50'000; ++i) state = (state * 3) + 1;
  }
}

[[gnu::noinline]] void FastKernel(bool large) { Compute(milliseconds(large ? 16 : 1)); }
[[gnu::noinline]] void SlowFallback() { Compute(kFaultTime); }

[[gnu::noinline]] void ReadFile() { std::this_thread::sleep_for(kFaultTime); }

void CollectGarbage(std::vector<uint32_t>& marks) {
  PROFCTL_PHASE("gc");
  for (const nanoseconds end = CpuTime() + (2 * kFaultTime); CpuTime() < end;) {
    for (uint32_t& mark : marks) ++mark;
  }
}

// Returns false if a rank has gone.
bool AllReduce(const std::vector<int>& sockets) {
  PROFCTL_COLLECTIVE("all_reduce", "dp");
  char byte = 0;
  bool whole = true;
  for (const int socket : sockets) whole &= send(socket, &byte, 1, MSG_NOSIGNAL) == 1;
  for (const int socket : sockets) whole &= recv(socket, &byte, 1, 0) == 1;
  return whole;
}

void Train(const std::vector<int>& sockets, const std::atomic<Fault>& chosen) {
  std::vector<uint32_t> marks(1 << 16);
  for (int64_t step = 0;; ++step) {
    PROFCTL_STEP(step);
    const Fault fault = chosen;
    {
      PROFCTL_PHASE("load_batch");
      PROFCTL_SPAN("read_file");
      if (fault == Fault::kSleep) ReadFile();
    }
    {
      PROFCTL_PHASE("forward");
      {
        PROFCTL_SPAN("matmul");
        FastKernel(fault == Fault::kLargeBatch);
        if (fault == Fault::kWork) SlowFallback();
      }
      if (fault == Fault::kGc && step % 2 == 0) CollectGarbage(marks);
    }
    {
      PROFCTL_PHASE("wait_for_device");
      std::this_thread::sleep_for(milliseconds(fault == Fault::kIdle ? 50 : 10));
    }
    if (!AllReduce(sockets)) return;
  }
}

}  // namespace
}  // namespace job

int main(int argc, char** argv) try {
  using job::Fault;
  std::vector<int> sockets;
  for (int i = 1; i < argc; ++i) sockets.push_back(std::stoi(argv[i]));
  const profctl::Server server = profctl::Serve();
  std::cout << (server ? std::to_string(server.port()) : server.error()) << '\n' << std::flush;
  std::atomic<Fault> fault = Fault::kNone;
  std::thread([&] {
    const std::map<std::string, Fault> faults = {{"sleep", Fault::kSleep},
                                                 {"work", Fault::kWork},
                                                 {"gc", Fault::kGc},
                                                 {"large_batch", Fault::kLargeBatch},
                                                 {"idle", Fault::kIdle}};
    for (std::string line; std::getline(std::cin, line);) {
      fault = faults.at(line);
      std::cout << "ok\n" << std::flush;
    }
    std::_Exit(0);
  }).detach();
  job::Train(sockets, fault);
  std::_Exit(0);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
