// What the Python package needs of the library beyond its public interface. Nothing here is
// public: the package and the library come from one build. Thread-safe.

#ifndef PROFCTL_AGENT_BRIDGE_BRIDGE_H_
#define PROFCTL_AGENT_BRIDGE_BRIDGE_H_

#include <cstddef>
#include <cstdint>

#include "profctl/c_api.h"

extern "C" {

// Scopes

// An open span, step or collective. Unlike a profctl_span, it may safely be ended after an
// enclosing scope has already ended it. An all-zero value means that nothing is open.
struct profctl_internal_scope {
  uint64_t span;
  uint32_t serial;  // 0 where `span` is a profctl_async_span.
  uint32_t splits;  // Nonzero if the thread measures its own off-CPU time in this scope.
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
// A phase on this thread, which the step's summary counts under the second name.
PROFCTL_EXPORT profctl_internal_scope
profctl_internal_phase_begin(profctl_text name, profctl_text summary_name) noexcept;
// Whether a scope that was placed on this thread is still open, and not cut by one around it.
PROFCTL_EXPORT bool profctl_internal_is_open(const profctl_internal_scope* scope) noexcept;
// Records, on a lane, a span that began while spans were not being recorded.
PROFCTL_EXPORT profctl_internal_scope profctl_internal_span_resume(profctl_text name,
                                                                   const profctl_arg* args,
                                                                   size_t count) noexcept;
PROFCTL_EXPORT profctl_internal_scope profctl_internal_step_begin(profctl_internal_place place,
                                                                  int64_t step) noexcept;

enum profctl_internal_direction : uint32_t { PROFCTL_TO_ALL, PROFCTL_SEND, PROFCTL_RECEIVE };

struct profctl_internal_collective {
  profctl_text name;
  profctl_text group;
  int64_t sequence;  // Negative means the next number.
  profctl_internal_direction direction;
  int32_t peer;
  const profctl_arg* args;  // At most 8.
  size_t count;
};

PROFCTL_EXPORT profctl_internal_scope profctl_internal_collective_begin(
    profctl_internal_place place, const profctl_internal_collective* collective) noexcept;

// A collective that a wait is for, with the fields that it began with.
struct profctl_internal_awaited {
  profctl_text group;
  int64_t sequence;
  profctl_internal_direction direction;
  int32_t peer;
};

// As many as fit in one event when their groups have the 40-digit names that c10d can give.
enum : size_t { PROFCTL_INTERNAL_MAX_AWAITED = 16 };

// These begin a wait on the calling thread. With a `count` of 0, the collectives are unknown. Those
// past PROFCTL_INTERNAL_MAX_AWAITED are left out.
PROFCTL_EXPORT profctl_internal_scope profctl_internal_collective_wait_begin(
    profctl_text name, const profctl_internal_awaited* awaited, size_t count) noexcept;
PROFCTL_EXPORT profctl_internal_scope
profctl_internal_device_wait_begin(profctl_text name) noexcept;

PROFCTL_EXPORT void profctl_internal_end(const profctl_internal_scope* scope) noexcept;

// Counts an event as dropped, because the caller had no room to track it.
PROFCTL_EXPORT void profctl_internal_count_dropped() noexcept;

// Step summaries

PROFCTL_EXPORT bool profctl_internal_keeps_summaries() noexcept;
PROFCTL_EXPORT void profctl_internal_keep_summaries(bool on) noexcept;
PROFCTL_EXPORT void profctl_internal_count_collection(int64_t ns) noexcept;

// Operators' arithmetic. trace/stats/op_cost.h has the rules, and trace/model/op_keys.h the texts.

PROFCTL_EXPORT bool profctl_internal_has_cost(profctl_text op) noexcept;
// 0 where it is unknown.
PROFCTL_EXPORT uint64_t profctl_internal_count_flops(profctl_text op, const profctl_text* tensors,
                                                     size_t count, profctl_text scalars) noexcept;
PROFCTL_EXPORT void profctl_internal_op_scalars(profctl_span op, profctl_text scalars) noexcept;

// A framework's hooks cost time, so they are on only while some capture wants them. One thread of
// the framework's follows the wanted kinds, and switches the hooks.

// Besides the PROFCTL_KIND_ values: the framework's operators, which it records as spans.
enum : uint32_t { PROFCTL_INTERNAL_KIND_OPERATORS = 1024 };

// Reports that the hooks now record the kinds in `applied`, waits until the wanted kinds differ,
// and returns those. A capture waits briefly for this report before it starts. Returns -1 after
// profctl_internal_end_following.
PROFCTL_EXPORT int64_t profctl_internal_follow(uint32_t applied) noexcept;
PROFCTL_EXPORT void profctl_internal_end_following() noexcept;

// Makes profctl_internal_follow return once with the same kinds, so that its thread can describe
// the framework anew.
PROFCTL_EXPORT void profctl_internal_wake_follower() noexcept;

// Sets how captures describe the framework's source. `note` says why `missing_kinds` are missing.
PROFCTL_EXPORT void profctl_internal_describe_framework(profctl_text name, profctl_text method,
                                                        profctl_text note,
                                                        uint32_t missing_kinds) noexcept;

// `profctl run`

enum profctl_internal_run_flag : uint32_t {
  PROFCTL_RUN_PRESENT = 1,  // The process runs under `profctl run`.
  PROFCTL_RUN_STARTED = 2,  // It has become a worker.
  PROFCTL_RUN_WHOLE = 4,    // The command keeps a profile of each worker's whole life.
};

PROFCTL_EXPORT uint32_t profctl_internal_run_flags() noexcept;

// Makes this process a worker, unless it is one or is not under the command.
PROFCTL_EXPORT void profctl_internal_run_start() noexcept;
}

#endif  // PROFCTL_AGENT_BRIDGE_BRIDGE_H_
