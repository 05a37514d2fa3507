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
  bool whole = true;       // It reached the outermost frame.
  bool holds_gil = false;  // Only a PythonThreadReader sets this.
};

// Writes a line for each Python frame of the calling thread, innermost first. It is called in a
// signal handler, and must stay callable for as long as the process lives.
using FrameReader = FramesWritten (*)(const MemoryCopier& copier, char* out, size_t room);

// Null until one is set.
FrameReader CurrentFrameReader();

struct PythonThread {
  uint32_t tid = 0;
  uint64_t state = 0;  // The address of its PyThreadState.
};

// Reads any thread from any other, without the GIL. The copier must be one that cannot fault.
struct PythonThreadReader {
  // The threads that are running Python code or hold the GIL. Returns false if some may be missing.
  bool (*list)(const MemoryCopier& copier, PythonThread* out, size_t room, size_t& count);
  // Like FrameReader, but with the line that each frame is executing. It may be called in a signal
  // handler.
  FramesWritten (*write)(const MemoryCopier& copier, PythonThread thread, char* out, size_t room);
};

// Null until one is set.
const PythonThreadReader* CurrentPythonThreadReader();

// Why this Python process has no frame reader. Null if no reason has been set.
const char* FrameReaderObstacle();

}  // namespace profctl::agent

extern "C" {

// It takes effect in a running capture too.
PROFCTL_EXPORT void profctl_internal_set_frame_reader(profctl::agent::FrameReader reader) noexcept;

// `reader` must last as long as the process.
PROFCTL_EXPORT void profctl_internal_set_python_thread_reader(
    const profctl::agent::PythonThreadReader* reader) noexcept;

// The text is copied. Only the first call counts.
PROFCTL_EXPORT void profctl_internal_set_frame_obstacle(const char* why) noexcept;
}

#endif  // PROFCTL_AGENT_UNWIND_FRAME_READER_H_
