// One rank of a synchronous job that can be told to hang.
//
//   job SOCKET...    the descriptor of its connection to each rank in order, and -1 for itself
//
// It prints its port, and trains on its main thread. A line of input names its fault, and is
// answered with "ok". The ranks' groups are "dp", of all, and "pair0", "pair1" and so on, each of a
// rank and the next. A rank whose peer has gone waits for ever, as it would on a network.

#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "profctl/profctl.h"

namespace job {

using std::chrono::milliseconds;

enum class Fault : uint8_t {
  kNone,
  kRead,
  kLock,
  kSpin,
  kMismatch,
  kCycle,
  kSlow,
  kStall,
  kFinish
};

std::atomic<Fault> chosen = Fault::kNone;
std::mutex cache_mutex;  // The thread that reads the input never releases it.
std::vector<int> sockets;
int rank = 0;

// Each has work after its call, so that it keeps its frame.
[[gnu::noinline]] void ReadShard() {
  int ends[2];
  char byte = 0;
  if (pipe(ends) != 0 || read(ends[0], &byte, 1) != 0) std::abort();
}

[[gnu::noinline]] void LockCache() {
  cache_mutex.lock();
  std::abort();
}

[[gnu::noinline]] void SpinOnFlag() {
  while (chosen == Fault::kSpin) {
  }
}

// What a peer sends for another collective does not end this one.
[[gnu::noinline]] void Meet(char tag, const std::vector<int>& peers) {
  for (const int peer : peers) send(sockets[peer], &tag, 1, MSG_NOSIGNAL);
  for (const int peer : peers) {
    char byte = 0;
    while (recv(sockets[peer], &byte, 1, 0) != 1 || byte != tag) pause();
  }
}

void LoadBatch(Fault fault) {
  PROFCTL_PHASE("load_batch");
  if (fault == Fault::kRead) ReadShard();
  if (fault == Fault::kLock) LockCache();
  if (fault == Fault::kSpin) SpinOnFlag();
  if (fault == Fault::kSlow) std::this_thread::sleep_for(milliseconds(3000));
  if (fault == Fault::kStall) {
    PROFCTL_SPAN("reopen_shard");
    chosen = Fault::kNone;
    std::this_thread::sleep_for(milliseconds(200));
  }
}

void Train() {
  const int world = static_cast<int>(sockets.size());
  std::vector<int> others;
  for (int i = 0; i < world; ++i) {
    if (i != rank) others.push_back(i);
    profctl::DefineGroup("pair" + std::to_string(i), {i, (i + 1) % world});
  }
  for (int64_t step = 0; chosen != Fault::kFinish; ++step) {
    PROFCTL_STEP(step);
    const Fault fault = chosen;
    LoadBatch(fault);
    {
      PROFCTL_PHASE("forward");
      std::this_thread::sleep_for(milliseconds(2));
    }
    if (fault == Fault::kCycle) {
      const std::string pair = "pair" + std::to_string(rank);
      PROFCTL_COLLECTIVE("all_gather", pair);
      Meet('g', {(rank + 1) % world});
    }
    if (fault == Fault::kMismatch) {
      PROFCTL_COLLECTIVE("broadcast", "dp");
      Meet('b', others);
    }
    if (others.empty()) continue;
    PROFCTL_COLLECTIVE("all_reduce", "dp");
    Meet('r', others);
  }
}

[[noreturn]] void Listen() {
  const std::map<std::string, Fault> faults = {
      {"read", Fault::kRead},         {"lock", Fault::kLock},    {"spin", Fault::kSpin},
      {"mismatch", Fault::kMismatch}, {"cycle", Fault::kCycle},  {"slow", Fault::kSlow},
      {"stall", Fault::kStall},       {"finish", Fault::kFinish}};
  const std::scoped_lock lock(cache_mutex);
  for (std::string line; std::getline(std::cin, line);) {
    chosen = faults.at(line);
    std::cout << "ok\n" << std::flush;
  }
  std::_Exit(0);
}

}  // namespace job

int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) {
    job::sockets.push_back(std::stoi(argv[i]));
    if (job::sockets.back() < 0) job::rank = i - 1;
  }
  const profctl::Server server = profctl::Serve();
  std::cout << (server ? std::to_string(server.port()) : server.error()) << '\n' << std::flush;
  std::thread listener(job::Listen);
  job::Train();
  listener.join();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
