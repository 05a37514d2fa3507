// Writes a thread's Python stack as whole lines, innermost first and as many as fit. Neither
// function needs the GIL, takes a lock or allocates.

#ifndef PROFCTL_PYTHON_FRAMES_STACK_TEXT_H_
#define PROFCTL_PYTHON_FRAMES_STACK_TEXT_H_

#include <cstddef>
#include <cstdint>

#include "agent/unwind/frame_reader.h"
#include "agent/unwind/memory_copy.h"
#include "python/frames/layout.h"

namespace profctl::frames {

// Each line is `qualified.name (file.py:LINE)`. The state may be any thread's, and that may be
// running: see PythonThreadReader::write. Names are read at once and never kept, since other code
// may later have the same address.
agent::FramesWritten WriteFunctions(const Layout& layout, const agent::MemoryCopier& copier,
                                    uint64_t thread_state, char* out, size_t room,
                                    agent::FrameLine line = agent::FrameLine::kFirst);

// Each line is `/path/file.py:LINE name`, with the line that is executing. It reads without checks,
// so the state must be the caller's own, and the caller not a signal handler.
size_t WriteOwnLines(const Layout& layout, uint64_t thread_state, char* out, size_t room);

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_STACK_TEXT_H_
