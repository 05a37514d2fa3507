// A thread of the agent's that works at intervals, until this is destroyed. Declare it after the
// members that the thread uses.
//
//   RETURN_IF_ERROR(thread_.Start("profctl-sample", [this] {
//     while (thread_.Sleep(kTickNs)) Tick();
//   }));

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_TICKING_THREAD_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_TICKING_THREAD_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "absl/status/status.h"
#include "agent/os/background_thread.h"
#include "base/mutex.h"
#include "base/status_macros.h"

namespace profctl::agent {

class TickingThread {
 public:
  TickingThread() = default;
  TickingThread(const TickingThread&) = delete;
  TickingThread& operator=(const TickingThread&) = delete;
  ~TickingThread() {
    {
      const MutexLock lock(mutex_);
      stopping_ = true;
      stopped_.SignalAll();
    }
    thread_.Join();
  }

  absl::Status Start(const char* name, std::function<void()> body) {
    ASSIGN_OR_RETURN(thread_, StartBackgroundThread(name, std::move(body)));
    return absl::OkStatus();
  }

  // For the thread itself. Returns false, perhaps early, once it should end.
  bool Sleep(int64_t ns) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    if (!stopping_) stopped_.WaitFor(mutex_, std::max<int64_t>(ns, 0));
    return !stopping_;
  }

 private:
  Mutex mutex_;
  CondVar stopped_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  BackgroundThread thread_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_TICKING_THREAD_H_
