// One rank of a synchronous job with steps of 10 ms, which can be held up.
//
//   job SOCKET...    the descriptors of its connections to the other ranks
//
// It prints its port. A line of input is a number of milliseconds, which the next step spends in
// the span "guilty", and is answered with "ok" once it is there. 0 ends that span early.
// "every PERIOD MS PHASE" has each step whose number is a multiple of PERIOD spend so long in the
// phase "load_batch", "evaluation" or "checkpoint", or in "none". It is answered at once.

#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "profctl/profctl.h"

namespace job {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

struct Habit {
  [[gnu::noinline]] void Follow(int64_t step) const {
    if (IsDue(step)) std::this_thread::sleep_for(milliseconds(ms));
  }
  bool IsDue(int64_t step) const { return ms > 0 && step % period == 0; }

  std::atomic<int64_t> period = 1;
  std::atomic<int64_t> ms = 0;
};

struct Habits {
  Habit& In(const std::string& phase) {
    if (phase == "load_batch") return load_batch;
    if (phase == "evaluation") return evaluation;
    return phase == "checkpoint" ? checkpoint : none;
  }

  Habit load_batch;
  Habit evaluation;
  Habit checkpoint;
  Habit none;
};

[[gnu::noinline]] void HoldUp(std::atomic<int64_t>& asked_ms) {
  const milliseconds time(asked_ms.exchange(-1));
  if (time <= milliseconds(0)) return;
  PROFCTL_SPAN("guilty");
  const steady_clock::time_point end = steady_clock::now() + time;
  std::cout << "ok\n" << std::flush;
  while (steady_clock::now() < end && asked_ms < 0) std::this_thread::sleep_for(milliseconds(5));
}

void AllReduce(const std::vector<int>& sockets) {
  PROFCTL_COLLECTIVE("all_reduce", "dp");
  char byte = 0;
  for (const int socket : sockets) send(socket, &byte, 1, MSG_NOSIGNAL);
  for (const int socket : sockets) recv(socket, &byte, 1, 0);
}

[[noreturn]] void Train(const std::vector<int>& sockets, std::atomic<int64_t>& asked_ms,
                        const Habits& habits) {
  for (int64_t step = 0;; ++step) {
    PROFCTL_STEP(step);
    {
      PROFCTL_PHASE("load_batch");
      HoldUp(asked_ms);
      habits.load_batch.Follow(step);
    }
    std::this_thread::sleep_for(milliseconds(10));
    if (habits.evaluation.IsDue(step)) {
      PROFCTL_PHASE("evaluation");
      habits.evaluation.Follow(step);
    }
    if (habits.checkpoint.IsDue(step)) {
      PROFCTL_PHASE("checkpoint");
      habits.checkpoint.Follow(step);
    }
    habits.none.Follow(step);
    AllReduce(sockets);
  }
}

}  // namespace
}  // namespace job

int main(int argc, char** argv) try {
  std::vector<int> sockets;
  for (int i = 1; i < argc; ++i) sockets.push_back(std::stoi(argv[i]));
  const profctl::Server server = profctl::Serve();
  std::cout << (server ? std::to_string(server.port()) : server.error()) << '\n' << std::flush;
  std::atomic<int64_t> asked_ms = -1;
  job::Habits habits;
  std::thread([&] {
    for (std::string word; std::cin >> word;) {
      if (word != "every") {
        asked_ms = std::stoi(word);
        continue;
      }
      int64_t period = 1;
      int64_t ms = 0;
      std::cin >> period >> ms >> word;
      habits.In(word).period = period;
      habits.In(word).ms = ms;
      std::cout << "ok\n" << std::flush;
    }
    std::_Exit(0);
  }).detach();
  job::Train(sockets, asked_ms, habits);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
