// What the Python package needs of the library beyond its public interface. Nothing here is
// public: the package and the library come from one build. Thread-safe.

#ifndef PROFCTL_AGENT_BRIDGE_BRIDGE_H_
#define PROFCTL_AGENT_BRIDGE_BRIDGE_H_

#include <cstddef>
#include <cstdint>

#include "profctl/c_api.h"

extern "C" {

// Scopes

// An open span, step or collective. Unlike a profctl_span it may be ended late, after a scope
// around it has ended it, without harm to any other. All zero is none.
struct profctl_internal_scope {
  uint64_t span;
  uint32_t serial;  // 0 where `span` is a profctl_async_span.
  uint32_t splits;  // Its time off the CPU is being measured by the thread itself.
  uint64_t ticket;  // As in a profctl_milestone.
};

enum profctl_internal_place : uint32_t {
  PROFCTL_ON_THREAD,  // It nests, and ends on the thread that began it.
  PROFCTL_ON_LANE,    // It may end on any thread, in any order.
};

PROFCTL_EXPORT profctl_internal_scope profctl_internal_span_begin(profctl_internal_place place,
                                                                  uint32_t kind, profctl_text name,
                                                                  const profctl_arg* args,
                                                                  size_t count) noexcept;
PROFCTL_EXPORT profctl_internal_scope profctl_internal_step_begin(profctl_internal_place place,
                                                                  int64_t step) noexcept;

enum profctl_internal_direction : uint32_t { PROFCTL_TO_ALL, PROFCTL_SEND, PROFCTL_RECEIVE };

struct profctl_internal_collective {
  profctl_text name;
  profctl_text group;
  int64_t sequence;  // Negative for the next.
  profctl_internal_direction direction;
  int32_t peer;
  const profctl_arg* args;  // At most 8.
  size_t count;
};

PROFCTL_EXPORT profctl_internal_scope profctl_internal_collective_begin(
    profctl_internal_place place, const profctl_internal_collective* collective) noexcept;

PROFCTL_EXPORT void profctl_internal_end(const profctl_internal_scope* scope) noexcept;

// For an event that its maker had no room to keep track of.
PROFCTL_EXPORT void profctl_internal_count_dropped() noexcept;

// A framework's hooks cost time, so they are on only while some capture wants them. One thread
// follows what is wanted.

// Besides the PROFCTL_KIND_ values: the framework's operators, which it records as spans.
enum : uint32_t { PROFCTL_INTERNAL_KIND_OPERATORS = 1024 };

// Says that the hooks now serve the kinds in `applied`, and waits until others are wanted. A
// capture waits a moment for this before it starts. Returns -1 once the following has ended.
PROFCTL_EXPORT int64_t profctl_internal_follow(uint32_t applied) noexcept;
PROFCTL_EXPORT void profctl_internal_end_following() noexcept;

// What captures say of the framework's source from now on. `note` is why it lacks `missing_kinds`.
PROFCTL_EXPORT void profctl_internal_describe_framework(profctl_text name, profctl_text method,
                                                        profctl_text note,
                                                        uint32_t missing_kinds) noexcept;

// `profctl run`

enum profctl_internal_run_flag : uint32_t {
  PROFCTL_RUN_PRESENT = 1,  // This process is under the command.
  PROFCTL_RUN_STARTED = 2,  // It has become a worker.
  PROFCTL_RUN_WHOLE = 4,    // The command keeps a profile of each worker's whole life.
};

PROFCTL_EXPORT uint32_t profctl_internal_run_flags() noexcept;

// Makes this process a worker, unless it is one or is not under the command.
PROFCTL_EXPORT void profctl_internal_run_start() noexcept;
}

#endif  // PROFCTL_AGENT_BRIDGE_BRIDGE_H_
