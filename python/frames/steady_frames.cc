#include "python/frames/steady_frames.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "python/frames/memory.h"

namespace profctl::frames {
namespace {

// More walks would favour the functions that last longest, and drift from the moment asked for.
constexpr int kMaxWalks = 4;

// Returns false if the chain leads to memory that is not there.
bool Walk(const Layout& layout, const agent::MemoryCopier& copier, uint64_t thread_state,
          FrameCopy& copy) {
  CheckedMemory memory(copier, CheckedMemory::Nearby::kBefore);
  FrameChain chain(layout, memory, thread_state);
  for (copy.begin = copy.end = 0; copy.end < copy.storage.size();) {
    const std::optional<Frame> frame = chain.Next();
    if (!frame) break;
    copy.storage[copy.end++] = *frame;
  }
  copy.whole = chain.whole();
  copy.outermost = chain.last();
  return copy.whole || copy.end == copy.storage.size();
}

size_t CountCommonCallers(const FrameCopy& one, const FrameCopy& other) {
  const auto callers = std::views::reverse(one.frames());
  const auto ends = std::ranges::mismatch(callers, std::views::reverse(other.frames()), {},
                                          &Frame::code, &Frame::code);
  return ends.in1 - callers.begin();
}

}  // namespace

bool CopySteadyFrames(const Layout& layout, const agent::MemoryCopier& copier,
                      uint64_t thread_state, FrameCopy& copy) {
  FrameCopy spare;
  FrameCopy* last = &spare;
  FrameCopy* next = &copy;
  if (!Walk(layout, copier, thread_state, *last)) return false;
  size_t common = 0;
  for (int walks = 1; walks < kMaxWalks; ++walks) {
    if (!Walk(layout, copier, thread_state, *next)) return false;
    common = next->outermost == last->outermost ? CountCommonCallers(*next, *last) : 0;
    std::swap(last, next);
    if (common == last->end && common == next->end) break;
  }
  if (common == 0 && (last->end != 0 || next->end != 0)) return false;
  if (last != &copy) copy = *last;
  copy.begin = copy.end - common;
  return true;
}

// A generator has no caller while it is suspended, and in 3.10 nor has a function that returned. If
// two walks caught one like that, it is resumed so often that one of these looks finds its caller.
bool EndsAtRoot(const Layout& layout, const agent::MemoryCopier& copier, const FrameCopy& copy) {
  constexpr int kLooks = 16;
  for (int look = 0; look < kLooks && copy.whole && copy.outermost != 0; ++look) {
    uint64_t caller = 0;
    copier.Copy(copy.outermost + layout.frame_previous, kWord, reinterpret_cast<char*>(&caller));
    if (caller != 0) return false;
  }
  return true;
}

bool StillHasFrames(const Layout& layout, const agent::MemoryCopier& copier, uint64_t thread_state,
                    const FrameCopy& copy) {
  FrameCopy now;
  return Walk(layout, copier, thread_state, now) &&
         CountCommonCallers(now, copy) == copy.frames().size();
}

}  // namespace profctl::frames
