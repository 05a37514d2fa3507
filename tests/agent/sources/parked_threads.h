// Threads that stay blocked until they are given something to do.

#ifndef PROFCTL_TESTS_AGENT_SOURCES_PARKED_THREADS_H_
#define PROFCTL_TESTS_AGENT_SOURCES_PARKED_THREADS_H_

#include <semaphore.h>

#include <atomic>
#include <fstream>
#include <functional>
#include <string>
#include <thread>
#include <utility>

#include "agent/os/job_threads.h"
#include "tests/agent/sources/driven_source.h"

namespace profctl::testing {

class ParkedThread {
 public:
  ParkedThread() {
    sem_init(&wake_, 0, 0);
    thread_ = std::thread([this] {
      tid_ = OwnTid();
      for (Wait(); work_; Wait()) {
        std::exchange(work_, nullptr)();
        busy_ = false;
      }
    });
  }
  ~ParkedThread() {
    while (busy_) std::this_thread::yield();
    sem_post(&wake_);
    thread_.join();
    sem_destroy(&wake_);
  }

  // Returns once the thread is asleep.
  uint32_t Settle() const {
    while (tid_ == 0 || busy_ || agent::ReadThreadStatus(tid_).value().runnable) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return tid_;
  }

  void Start(std::function<void()> work) {
    work_ = std::move(work);
    busy_ = true;
    sem_post(&wake_);
  }

  bool busy() const { return busy_; }

 private:
  void Wait() {
    while (sem_wait(&wake_) != 0) {
    }
  }

  sem_t wake_{};
  std::function<void()> work_;
  std::atomic<uint32_t> tid_ = 0;
  std::atomic<bool> busy_ = false;
  std::thread thread_;
};

// The size of all the process's perf rings.
inline size_t RingBytes() {
  size_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with("[perf_event]")) continue;
    bytes +=
        std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  return bytes;
}

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_AGENT_SOURCES_PARKED_THREADS_H_
