// Gets one copy of the stack of each of some running threads, by a perf event or a CPU-time timer
// as the samplers do. Neither interrupts a system call, and both are removed afterwards. Only one
// instance may exist at a time, and one thread uses it.

#ifndef PROFCTL_AGENT_THREADS_RUNNING_COPIER_H_
#define PROFCTL_AGENT_THREADS_RUNNING_COPIER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "agent/os/cpu_timer.h"
#include "agent/os/job_threads.h"
#include "agent/os/perf_ring.h"
#include "agent/threads/python_threads.h"
#include "agent/unwind/signal_copier.h"
#include "agent/unwind/stack_copy.h"

namespace profctl::agent {

class RunningCopier {
 public:
  // `signalled` has the Python frames of the same instant, and is null for a copy by a perf event.
  using Visitor = absl::FunctionRef<void(uint32_t tid, const StackCopy& stack,
                                         const SignalCopier::Copy* signalled)>;

  explicit RunningCopier(const PythonThreads& python) : python_(python) {}
  RunningCopier(const RunningCopier&) = delete;
  RunningCopier& operator=(const RunningCopier&) = delete;
  ~RunningCopier();

  // Requests a copy. Call it again until the copy arrives: if one method gives nothing, the other
  // is added.
  void Ask(uint32_t tid, const ThreadStatus& status);
  void Forget(uint32_t tid);

  // Visits the copies that have come, and forgets their threads.
  void Take(Visitor visit);

 private:
  struct Request {
    int64_t cpu_ns = 0;  // The thread's CPU time at the first request.
    PerfRing ring;
    CpuTimer timer;
  };

  bool StartPerfEvent(uint32_t tid, Request& request);
  bool StartTimer(uint32_t tid, const ThreadStatus& status, Request& request);

  const PythonThreads& python_;
  std::map<uint32_t, Request> requests_;
  std::optional<size_t> spare_rings_;  // Unset until perf events have been tried.
  bool in_kernel_ = true;
  std::optional<int> signal_;  // Unset until timers have been tried, and 0 if they cannot be used.
  std::unique_ptr<SignalCopier> signal_copier_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_THREADS_RUNNING_COPIER_H_
