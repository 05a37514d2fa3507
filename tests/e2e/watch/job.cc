// One rank of a synchronous job with steps of 10 ms, which can be held up once.
//
//   job SOCKET...    the descriptors of its connections to the other ranks
//
// It prints its port. A line of input is a number of milliseconds, which the next step spends in
// the span "guilty", and is answered with "ok" once it is there. 0 ends that span early.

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

void HoldUp(std::atomic<int64_t>& asked_ms) {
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

[[noreturn]] void Train(const std::vector<int>& sockets, std::atomic<int64_t>& asked_ms) {
  for (int64_t step = 0;; ++step) {
    PROFCTL_STEP(step);
    {
      PROFCTL_PHASE("load_batch");
      HoldUp(asked_ms);
      std::this_thread::sleep_for(milliseconds(10));
    }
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
  std::thread([&asked_ms] {
    for (int64_t ms = 0; std::cin >> ms;) asked_ms = ms;
    std::_Exit(0);
  }).detach();
  job::Train(sockets, asked_ms);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
