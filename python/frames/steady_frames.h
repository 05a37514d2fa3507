// Copies the frames of a thread that may be calling and returning meanwhile. A single walk can join
// frames of different moments, so only what two walks agree on is kept. It needs no GIL, takes no
// lock and does not allocate.

#ifndef PROFCTL_PYTHON_FRAMES_STEADY_FRAMES_H_
#define PROFCTL_PYTHON_FRAMES_STEADY_FRAMES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "agent/unwind/memory_copy.h"
#include "python/frames/frame_chain.h"
#include "python/frames/layout.h"

namespace profctl::frames {

struct FrameCopy {
  // About as many as there is room for in the text of a snapshot's stack.
  static constexpr size_t kMaxFrames = 768;

  // Innermost first.
  std::span<const Frame> frames() const { return std::span(storage).subspan(begin, end - begin); }

  std::array<Frame, kMaxFrames> storage;
  size_t begin = 0;
  size_t end = 0;
  bool whole = false;
  uint64_t outermost = 0;  // The address of the last frame.
};

// Where calls follow each other too fast for that, it gives their common callers. Returns false if
// there are none, and another try may succeed.
bool CopySteadyFrames(const Layout& layout, const agent::MemoryCopier& copier,
                      uint64_t thread_state, FrameCopy& copy);

// False if the copy seems whole but its last frame has a caller. This takes a while, so
// read the frames' code first.
bool EndsAtRoot(const Layout& layout, const agent::MemoryCopier& copier, const FrameCopy& copy);

// Whether the thread still has all of these frames, which keep their code alive.
bool StillHasFrames(const Layout& layout, const agent::MemoryCopier& copier, uint64_t thread_state,
                    const FrameCopy& copy);

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_STEADY_FRAMES_H_
