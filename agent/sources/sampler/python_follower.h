// Finds the Python frames that go with a perf event's sample. The kernel cannot copy them, so each
// sample wakes a thread of the agent, which reads them at once while the job runs on. One thread
// uses it.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_PYTHON_FOLLOWER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_PYTHON_FOLLOWER_H_

#include <cstddef>
#include <cstdint>
#include <deque>

#include "agent/os/background_thread.h"
#include "agent/os/perf_ring.h"
#include "agent/sources/sampler/python_stacks.h"
#include "agent/sources/sampler/run_check.h"
#include "base/hash_table.h"
#include "base/mutex.h"

namespace profctl::agent {

class PythonFollower {
 public:
  struct Match {
    SampledStack python;  // Empty if the thread runs no Python, or had stopped computing.
    // False if the frames were read so late that the native stack may belong to other ones.
    bool goes_with_native = true;
  };

  // Readings that wait for their samples stay within about `bytes`. Where no thread or descriptor
  // can be had, Find does all the reading, late.
  explicit PythonFollower(size_t bytes);
  PythonFollower(const PythonFollower&) = delete;
  PythonFollower& operator=(const PythonFollower&) = delete;
  ~PythonFollower();

  // As PerfRing::Open. The thread is followed until it is forgotten.
  absl::StatusOr<PerfRing> OpenRing(perf_event_attr event, uint32_t tid, size_t bytes);
  void Forget(uint32_t tid);

  // A thread's samples must be given in order.
  Match Find(uint32_t tid, int64_t sample_ns);

  bool can_read() const;

 private:
  struct Reading {
    size_t bytes() const { return sizeof(Reading) + python.text.size(); }

    int64_t time_ns = 0;
    SampledStack python;
    bool computing = false;
    bool unchanged = false;  // Several readings before it had the same frames.
  };
  struct Thread {
    std::deque<Reading> readings;
    size_t last_hash = 0;
    int64_t repeats = 0;  // How many readings before the last had its frames.
    RunCheck run_check;
  };

  void Follow();
  void Read(uint32_t tid, Thread& thread) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropBefore(int64_t time_ns, Thread& thread) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_bytes_;
  const int epoll_;
  const int stop_;
  mutable Mutex mutex_;
  PythonStacks stacks_ ABSL_GUARDED_BY(mutex_);
  HashMap<uint32_t, Thread> threads_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  BackgroundThread follower_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_PYTHON_FOLLOWER_H_
