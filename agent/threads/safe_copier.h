// A way to copy memory that another thread may unmap at any moment, if the process is allowed one.
// It must not outlive the thread that made it.

#ifndef PROFCTL_AGENT_THREADS_SAFE_COPIER_H_
#define PROFCTL_AGENT_THREADS_SAFE_COPIER_H_

#include "agent/unwind/memory_copy.h"

namespace profctl::agent {

class SafeCopier {
 public:
  SafeCopier();
  SafeCopier(const SafeCopier&) = delete;
  SafeCopier& operator=(const SafeCopier&) = delete;
  ~SafeCopier();

  // Call it before each use of a copier that is kept, since a seccomp filter may have been added.
  void Recheck();

  // Null if the process is allowed no safe way to copy.
  const MemoryCopier* get() const {
    return copier_.by_kernel || copier_.file >= 0 ? &copier_ : nullptr;
  }

 private:
  MemoryCopier copier_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_THREADS_SAFE_COPIER_H_
