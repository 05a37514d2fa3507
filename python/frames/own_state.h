// Finds the calling thread's Python thread state, in a way that is safe in a signal handler.
//
// PyGILState_GetThisThreadState is safe as long as it reads a pthread key. Since 3.15 it reads a
// thread-local variable, for which a shared libpython calls the dynamic loader, and that may
// allocate. So the variable is read at its fixed distance from the thread pointer instead.

#ifndef PROFCTL_PYTHON_FRAMES_OWN_STATE_H_
#define PROFCTL_PYTHON_FRAMES_OWN_STATE_H_

#include <cstdint>
#include <optional>

#include "agent/unwind/memory_copy.h"

namespace profctl::frames {

class OwnState {
 public:
  // Returns nothing if there is no safe way. It needs the GIL, and may release it for a moment.
  static std::optional<OwnState> Find();

  // 0 on a thread that Python does not know.
  uint64_t Get(const agent::MemoryCopier& copier) const;

 private:
  uint64_t distance_ = 0;  // Below the thread pointer. 0 where a key is used.
};

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_OWN_STATE_H_
