// Tells whether a thread is in the middle of computing. Only then does its stack say where its CPU
// time goes: otherwise it says where the thread waits. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_RUN_CHECK_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_RUN_CHECK_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "agent/os/job_threads.h"

namespace profctl::agent {

class RunCheck {
 public:
  // Whether the thread is on a CPU or was preempted, perhaps by the caller. One that has woken and
  // waits for a CPU is runnable too, but is still in the call that blocked.
  bool IsComputing(uint32_t tid) {
    const std::optional<int64_t> cpu_ns = ReadThreadCpuNs(tid);
    if (ReadThreadCpuNs(tid) != cpu_ns) return true;
    const std::optional<ThreadStatus> status = ReadThreadStatus(tid);
    if (!status) return false;
    const bool preempted = std::exchange(preemptions_, status->preemptions) != status->preemptions;
    // A kernel that does not count preemptions, such as gVisor, always says 0.
    return status->runnable && (preempted || preemptions_ == 0);
  }

 private:
  uint64_t preemptions_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_RUN_CHECK_H_
