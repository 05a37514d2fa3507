// How the Python package gives the sampler a way to read Python frames. Nothing here is public: the
// package and the library come from one build. Thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_FRAME_READER_H_
#define PROFCTL_AGENT_SOURCES_FRAME_READER_H_

#include <cstddef>

#include "agent/sources/memory_copy.h"
#include "profctl/c_api.h"

namespace profctl::agent {

struct FramesWritten {
  size_t bytes = 0;
  bool whole = true;  // It reached the outermost frame.
};

// Writes a line for each Python frame of the calling thread, innermost first. It is called in a
// signal handler, and must stay callable for as long as the process lives.
using FrameReader = FramesWritten (*)(const MemoryCopier& copier, char* out, size_t room);

// Null until one is set.
FrameReader CurrentFrameReader();

// Why a Python process has no reader. Null if nothing has said so.
const char* FrameReaderObstacle();

}  // namespace profctl::agent

extern "C" {

// It takes effect in a running capture too.
PROFCTL_EXPORT void profctl_internal_set_frame_reader(profctl::agent::FrameReader reader) noexcept;

// The text is copied. Only the first call counts.
PROFCTL_EXPORT void profctl_internal_set_frame_obstacle(const char* why) noexcept;
}

#endif  // PROFCTL_AGENT_SOURCES_FRAME_READER_H_
