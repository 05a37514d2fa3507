// How the Python package gives the sampler and snapshots a way to read Python frames. Nothing here
// is public: the package and the library come from one build. Thread-safe.

#ifndef PROFCTL_AGENT_UNWIND_FRAME_READER_H_
#define PROFCTL_AGENT_UNWIND_FRAME_READER_H_

#include <cstddef>
#include <cstdint>

#include "agent/unwind/memory_copy.h"
#include "profctl/c_api.h"

namespace profctl::agent {

struct FramesWritten {
  size_t bytes = 0;
  bool whole = true;  // It reached the outermost frame.
  bool holds_gil = false;
};

// Which of its lines a Python frame is shown with. The last also has the folders of a library's
// file, as trace/model/wall_sample.h describes.
enum class FrameLine : uint8_t { kFirst, kExecuting, kExecutingInPackage };

struct PythonThread {
  uint32_t tid = 0;
  uint64_t state = 0;  // The address of its PyThreadState.
};

// Reads any thread from any other, without the GIL. The copier must be one that cannot fault.
struct PythonThreadReader {
  // The threads that are running Python code or hold the GIL. Returns false if some may be missing.
  bool (*list)(const MemoryCopier& copier, PythonThread* out, size_t room, size_t& count);
  // Writes a line for each frame, innermost first. The thread may be running. Frames that do not
  // last through the reading are left out, and if none does the result is empty and not whole.
  FramesWritten (*write)(const MemoryCopier& copier, PythonThread thread, FrameLine line, char* out,
                         size_t room);
  // The tid of the thread that holds the GIL, or 0.
  uint32_t (*gil_holder)(const MemoryCopier& copier);
  // Whether a thread that waits on a futex at this address waits for the GIL.
  bool (*is_in_gil)(uint64_t address);
  // An address in the interpreter's own file.
  uint64_t (*anchor)();
  // Like `write`, for the main thread of another process, which `copier` reads. That runs the same
  // interpreter, whose file is mapped `shift` bytes further on.
  FramesWritten (*write_other)(const MemoryCopier& copier, uint32_t pid, uint64_t shift,
                               FrameLine line, char* out, size_t room);
};

// Null until one is set.
const PythonThreadReader* CurrentPythonThreadReader();

// Why this Python process has no frame reader. Null if no reason has been set.
const char* FrameReaderObstacle();

}  // namespace profctl::agent

extern "C" {

// `reader` must last as long as the process. It takes effect in a running capture too.
PROFCTL_EXPORT void profctl_internal_set_python_thread_reader(
    const profctl::agent::PythonThreadReader* reader) noexcept;

// The text is copied. Only the first call counts.
PROFCTL_EXPORT void profctl_internal_set_frame_obstacle(const char* why) noexcept;
}

#endif  // PROFCTL_AGENT_UNWIND_FRAME_READER_H_
