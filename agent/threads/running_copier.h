// Gets one copy of the stack of each of some running threads, by a perf event that is removed
// afterwards. Not thread-safe.

#ifndef PROFCTL_AGENT_THREADS_RUNNING_COPIER_H_
#define PROFCTL_AGENT_THREADS_RUNNING_COPIER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "absl/functional/function_ref.h"
#include "agent/os/perf_ring.h"
#include "agent/unwind/stack_copy.h"

namespace profctl::agent {

class RunningCopier {
 public:
  using Visitor = absl::FunctionRef<void(uint32_t tid, const StackCopy& stack)>;

  // Requests a copy. Call it again until the copy arrives, since there may be no ring to spare yet.
  // Returns false if perf events cannot be used at all.
  bool Ask(uint32_t tid);
  void Forget(uint32_t tid);

  // Visits the copies that have come, and forgets their threads.
  void Take(Visitor visit);

 private:
  std::map<uint32_t, PerfRing> rings_;
  std::optional<size_t> max_rings_;  // Unset until perf events have been tried.
  bool in_kernel_ = true;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_THREADS_RUNNING_COPIER_H_
