// Looks at where the thread that takes the steps is, whether it runs or is blocked, and at what it
// waits for: the GIL's holder or a DataLoader's worker. It sends no signal and stops no thread. It
// must not outlive the thread that made it. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_STEP_WATCHER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_STEP_WATCHER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "agent/sources/sampler/stack_reader.h"
#include "agent/threads/loader_workers.h"
#include "trace/model/wall_sample.h"

namespace profctl::agent {

struct WallSample {
  uint32_t tid = 0;
  int64_t time_ns = 0;
  trace::WallState state = trace::WallState::kRunning;
  int64_t system_call = -1;
  SampledStack stack;
};

class StepWatcher {
 public:
  // Empty if no thread has taken a step, or if that thread has ended.
  std::vector<WallSample> Look();

 private:
  std::optional<WallSample> ReadStepThread(uint32_t tid);
  std::optional<WallSample> ReadLoader();

  StackReader reader_{FrameLine::kExecutingInPackage};
  // The last sample of the steps' thread, which stands for as long as its CPU clock does.
  WallSample last_;
  std::optional<int64_t> last_cpu_ns_;
  LoaderWorkers loaders_;
  std::vector<uint32_t> loader_pids_;
  int64_t relist_ns_ = 0;
  size_t loader_turn_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_STEP_WATCHER_H_
