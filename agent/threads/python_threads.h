// The Python stacks of the threads that the interpreter has when this is made. In a process without
// Python there are none. Thread-safe.

#ifndef PROFCTL_AGENT_THREADS_PYTHON_THREADS_H_
#define PROFCTL_AGENT_THREADS_PYTHON_THREADS_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "agent/unwind/frame_reader.h"
#include "agent/unwind/memory_copy.h"
#include "base/hash_table.h"

namespace profctl::agent {

class PythonThreads {
 public:
  // `copier` must be one that cannot fault, or null. The process has about `threads` threads.
  PythonThreads(const MemoryCopier* copier, size_t threads);

  bool Has(uint32_t tid) const { return states_.contains(tid); }

  // See PythonThreadReader::write.
  FramesWritten Write(uint32_t tid, FrameLine line, char* out, size_t room) const;

  // What is missing, and why.
  const std::string& note() const { return note_; }

 private:
  const MemoryCopier* const copier_;
  const PythonThreadReader* const reader_ = CurrentPythonThreadReader();
  HashMap<uint32_t, uint64_t> states_;
  std::string note_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_THREADS_PYTHON_THREADS_H_
