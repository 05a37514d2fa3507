// Names the frames in a copy of a stack. Unlike a sample, which is one of many, this may be all
// that somebody sees of a hang, so it stops where it would have to guess. Not thread-safe.

#ifndef PROFCTL_AGENT_UNWIND_NATIVE_STACK_H_
#define PROFCTL_AGENT_UNWIND_NATIVE_STACK_H_

#include <cstddef>
#include <string>

#include "agent/unwind/code_map.h"
#include "agent/unwind/memory_copy.h"
#include "agent/unwind/stack_copy.h"

namespace profctl::agent {

struct NativeStack {
  std::string frames;  // Innermost first, with a separator after each.
  bool whole = false;
  bool full = false;  // It ran out of room.
};

// `copier` reads instructions, and is null if that cannot be done safely.
NativeStack UnwindStack(CodeMap& code_map, const MemoryCopier* copier, const StackCopy& stack,
                        size_t room);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_NATIVE_STACK_H_
