// Looks at random moments at the threads that have begun lately, and keeps the stacks that they
// compute in. Thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_YOUNG_THREADS_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_YOUNG_THREADS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "agent/sources/sampler/ticking_thread.h"
#include "base/mutex.h"

namespace profctl::agent {

class YoungThreads {
 public:
  absl::Status Start();

  // Those since the last call, with a separator after each frame.
  std::vector<std::string> TakeStacks() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Run();

  Mutex mutex_;
  std::vector<std::string> stacks_ ABSL_GUARDED_BY(mutex_);
  TickingThread thread_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_YOUNG_THREADS_H_
