/* The C interface of libprofctl, which is its whole binary interface. C++ programs use
 * <profctl/profctl.h>, which wraps it.
 *
 *   static profctl_site site;
 *   profctl_span span = 0;
 *   if (profctl_is_recording(PROFCTL_KIND_SPAN))
 *     span = profctl_span_begin(&site, PROFCTL_KIND_SPAN, profctl_text_of("forward"));
 *   forward();
 *   if (span) profctl_span_end(span);
 *
 * Every function is thread-safe, and none may be called from a signal handler. Text and arguments
 * are copied before a call returns. The recording functions never block or allocate. */

#ifndef PROFCTL_C_API_H_
#define PROFCTL_C_API_H_

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PROFCTL_EXPORT __attribute__((visibility("default")))

/* Saves a jump in each call. */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define PROFCTL_INTERNAL_HOT __attribute__((noplt))
#else
#define PROFCTL_INTERNAL_HOT
#endif

#ifdef __cplusplus
#define PROFCTL_NOEXCEPT noexcept
extern "C" {
#else
#define PROFCTL_NOEXCEPT
#endif

/* Any bytes. `data` may be null where `size` is 0. */
typedef struct profctl_text {
  const char* data;
  size_t size;
} profctl_text;

static inline profctl_text profctl_text_of(const char* string) PROFCTL_NOEXCEPT {
  profctl_text text = {string, string ? strlen(string) : 0};
  return text;
}

/* Serving */

typedef struct profctl_server profctl_server;

enum {
  PROFCTL_FLIGHT_ON = 1,
  PROFCTL_FLIGHT_OPS = 2, /* On, and with a framework's operators too. */
};

/* Set `size` to sizeof(profctl_options). Where a field is empty, 0 or, for the ranks, negative,
 * the environment gives its value. Rank 0 counts as given only if `world_size` is not 0. */
typedef struct profctl_options {
  size_t size;
  profctl_text listen;
  profctl_text job;
  profctl_text role;
  profctl_text token;
  int32_t rank;
  int32_t world_size;
  uint32_t buffer_mb;
  uint32_t insecure;
  uint32_t flight_recorder; /* One of the values above. */
  profctl_text dump_dir;
} profctl_options;

/* Starts serving. `options` may be null. Ask profctl_server_error whether it worked, and pass the
 * result to profctl_server_close either way. */
PROFCTL_EXPORT profctl_server* profctl_serve(const profctl_options* options) PROFCTL_NOEXCEPT;

/* Why it is not serving, or null if it is. Valid until the server is closed. */
PROFCTL_EXPORT const char* profctl_server_error(const profctl_server* server) PROFCTL_NOEXCEPT;

/* 0 if it is not serving. */
PROFCTL_EXPORT int profctl_server_port(const profctl_server* server) PROFCTL_NOEXCEPT;

/* Delivers what a running capture has recorded, waiting a second at most, and stops serving. */
PROFCTL_EXPORT void profctl_server_close(profctl_server* server) PROFCTL_NOEXCEPT;

/* Who this worker is. These may be called before or after serving starts. */

PROFCTL_EXPORT void profctl_set_rank(int32_t rank, int32_t world_size) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_set_role(profctl_text role) PROFCTL_NOEXCEPT;
/* Returns 0, and defines nothing, past 256 groups or 65,536 members in all. */
PROFCTL_EXPORT int profctl_define_group(profctl_text group, const int32_t* ranks,
                                        size_t count) PROFCTL_NOEXCEPT;

/* Recording */

/* What a capture switches on or off. */
enum {
  PROFCTL_KIND_PHASE = 1,   /* Also steps and collectives. */
  PROFCTL_KIND_SPAN = 2,    /* Also spans that end on another thread. */
  PROFCTL_KIND_INSTANT = 4, /* Counters and markers. */
  PROFCTL_KIND_VERBOSE = 8,
  PROFCTL_KIND_MEMORY = 16,
  PROFCTL_KIND_SHAPES = 32,
  PROFCTL_KIND_STACK = 64,
  PROFCTL_KIND_FLOPS = 128,
  PROFCTL_KIND_MODULES = 256,
};

/* The kinds being recorded. Read it only through profctl_is_recording. */
PROFCTL_EXPORT extern uint32_t profctl_recorded_kinds;

/* Test this before each call below, except those for steps and collectives: a call made while its
 * kind is off does nothing, but costs more. */
static inline int profctl_is_recording(uint32_t kinds) PROFCTL_NOEXCEPT {
  return (__atomic_load_n(&profctl_recorded_kinds, __ATOMIC_RELAXED) & kinds) != 0;
}

enum {
  PROFCTL_ARG_INT = 0,
  PROFCTL_ARG_UINT = 1,
  PROFCTL_ARG_DOUBLE = 2,
  PROFCTL_ARG_BOOL = 3, /* In uint_value. */
  PROFCTL_ARG_TEXT = 4,
};

typedef struct profctl_arg {
  profctl_text key;
  uint32_t type;
  union {
    int64_t int_value;
    uint64_t uint_value;
    double double_value;
    profctl_text text_value;
  } value;
} profctl_arg;

/* Remembers one call site's name and kind, which must never change. Starts as zero. */
typedef struct profctl_site {
  uint32_t id;
} profctl_site;

/* An open span, or 0 if it is not being recorded. */
typedef uint64_t profctl_span;

/* `kind` is PROFCTL_KIND_SPAN, _PHASE or _VERBOSE. The first form is the faster. */
PROFCTL_EXPORT PROFCTL_INTERNAL_HOT profctl_span
profctl_span_begin(profctl_site* site, uint32_t kind, profctl_text name) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_span profctl_span_begin_dynamic(uint32_t kind, profctl_text name,
                                                       const profctl_arg* args,
                                                       size_t count) PROFCTL_NOEXCEPT;

/* On the thread that began it, innermost first. Any span still open inside it ends with it. */
PROFCTL_EXPORT PROFCTL_INTERNAL_HOT void profctl_span_end(profctl_span span) PROFCTL_NOEXCEPT;

/* A span that may end on any thread, in any order. 0 if it is not being recorded. */
typedef uint64_t profctl_async_span;

PROFCTL_EXPORT profctl_async_span profctl_async_begin(profctl_text name, const profctl_arg* args,
                                                      size_t count) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_async_end(profctl_async_span span) PROFCTL_NOEXCEPT;

/* An open step or collective. Begin and end these whether or not anything is recording, so that
 * the worker always knows how far it has come. */
typedef struct profctl_milestone {
  uint64_t opaque[2];
} profctl_milestone;

/* A negative `sequence` means one more than the last in the group, counting from 0. */
PROFCTL_EXPORT profctl_milestone profctl_step_begin(int64_t step) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_milestone profctl_collective_begin(profctl_text name, profctl_text group,
                                                          int64_t sequence) PROFCTL_NOEXCEPT;
/* Sends to a peer and receives from it are each numbered apart from the group's collectives. */
PROFCTL_EXPORT profctl_milestone profctl_send_begin(profctl_text group, int32_t peer,
                                                    int64_t sequence) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_milestone profctl_receive_begin(profctl_text group, int32_t peer,
                                                       int64_t sequence) PROFCTL_NOEXCEPT;
/* Counts a phase in the step's summary. `span` is the phase's own, or 0, and ends with it. */
PROFCTL_EXPORT profctl_milestone profctl_phase_begin(profctl_text name,
                                                     profctl_span span) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_milestone_end(profctl_milestone milestone) PROFCTL_NOEXCEPT;

PROFCTL_EXPORT void profctl_counter(profctl_text name, double value) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_marker(profctl_text name, const profctl_arg* args,
                                   size_t count) PROFCTL_NOEXCEPT;

/* Per-op detail, for any span that is open on this thread. <profctl/op.h> explains each. */

enum { PROFCTL_MAX_DIMENSIONS = 16 };

typedef struct profctl_block {
  profctl_text allocator;
  const void* address;
  size_t bytes;
} profctl_block;

/* PROFCTL_KIND_SHAPES. `block` may be null. */
PROFCTL_EXPORT void profctl_op_input(profctl_span op, profctl_text type, const int64_t* dimensions,
                                     size_t count) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_op_output(profctl_span op, profctl_text type, const int64_t* dimensions,
                                      size_t count, const profctl_block* block) PROFCTL_NOEXCEPT;
/* PROFCTL_KIND_FLOPS */
PROFCTL_EXPORT void profctl_op_flops(profctl_span op, uint64_t count) PROFCTL_NOEXCEPT;
/* PROFCTL_KIND_MODULES */
PROFCTL_EXPORT void profctl_op_module(profctl_span op, profctl_text path) PROFCTL_NOEXCEPT;
/* PROFCTL_KIND_STACK */
PROFCTL_EXPORT void profctl_op_source(profctl_span op, profctl_text location) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_op_stack(profctl_span op, profctl_text stack) PROFCTL_NOEXCEPT;
/* PROFCTL_KIND_MEMORY. `bytes` is negative for a free. */
PROFCTL_EXPORT void profctl_op_reference(profctl_span op,
                                         const profctl_block* block) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_op_memory(profctl_span op, size_t temporary_bytes,
                                      size_t persistent_bytes) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_allocation(profctl_text allocator, const void* address,
                                       int64_t bytes) PROFCTL_NOEXCEPT;
/* PROFCTL_KIND_SPAN. `time` is from profctl_now. */
PROFCTL_EXPORT int64_t profctl_now(void) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_op_scheduled(profctl_span op, int64_t time) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_op_compute_begin(profctl_span op) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_op_compute_end(profctl_span op) PROFCTL_NOEXCEPT;

#ifdef __cplusplus
}
#endif

#endif /* PROFCTL_C_API_H_ */
