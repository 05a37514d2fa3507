// Reads one stack of another thread, with no signal and without stopping it. It must not outlive
// the thread that made it. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_STACK_READER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_STACK_READER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "agent/sources/sampler/python_stacks.h"
#include "agent/threads/running_copier.h"
#include "agent/threads/system_call.h"
#include "agent/unwind/code_map.h"

namespace profctl::agent {

class StackReader {
 public:
  explicit StackReader(FrameLine line) : python_(line) {}

  PythonStacks& python() { return python_; }

  // These two give native frames. The first is of no use if the thread has woken meanwhile. The
  // second needs perf events, and waits for about a millisecond at most.
  SampledStack ReadBlocked(const KernelEntry& entry);
  SampledStack ReadRunning(uint32_t tid);

 private:
  static constexpr size_t kCacheBytes = 256 << 10;

  SampledStack Unwind(const StackCopy& stack);

  PythonStacks python_;
  CodeMap code_map_{kCacheBytes};
  RunningCopier running_;
  std::string copy_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_STACK_READER_H_
