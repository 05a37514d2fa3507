// Reads the Python stack of any thread, running or blocked, as threads come and go. It must not
// outlive the first thread that reads with it. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_PYTHON_STACKS_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_PYTHON_STACKS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "agent/threads/python_threads.h"
#include "agent/threads/safe_copier.h"
#include "agent/unwind/python_merge.h"

namespace profctl::agent {

struct SampledStack {
  FrameList frames() const { return {text, whole}; }

  std::string text;
  bool whole = true;
};

class PythonStacks {
 public:
  explicit PythonStacks(FrameLine line = FrameLine::kFirst) : line_(line) {}

  // Empty if the thread runs no Python code. The process has about `threads` threads.
  SampledStack Read(uint32_t tid, size_t threads = 0);
  // The same for a thread that has only just begun, whatever listing the threads again costs.
  SampledStack ReadNew(uint32_t tid, size_t threads) {
    relist_ns_ = 0;
    return Read(tid, threads);
  }

  // Null if the process may not read its own memory.
  const MemoryCopier* copier();

  // False once it has turned out that the process may not read its own memory.
  bool can_read() const { return !copier_ || copier_->get() != nullptr; }

  // Why samples of a Python process have no Python frames, if they have none.
  static std::string Note(bool can_read);

 private:
  static constexpr size_t kRoom = 8 << 10;

  const FrameLine line_;
  std::optional<SafeCopier> copier_;  // Unset until there is something to read.
  std::optional<PythonThreads> threads_;
  int64_t relist_ns_ = 0;
  std::string text_ = std::string(kRoom, '\0');
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_PYTHON_STACKS_H_
