// LTTng's tracepoints for a span. LTTng includes this file several times over.

#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "bench/native/lttng_events.h"

#if !defined(PROFCTL_BENCH_NATIVE_LTTNG_EVENTS_H_) || \
    defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define PROFCTL_BENCH_NATIVE_LTTNG_EVENTS_H_

#include <lttng/tracepoint.h>

// The name is a byte, which is the cheapest that LTTng allows.
LTTNG_UST_TRACEPOINT_EVENT(bench, begin, LTTNG_UST_TP_ARGS(int, name),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(unsigned char, name, name)))
LTTNG_UST_TRACEPOINT_EVENT(bench, end, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())

#endif

#include <lttng/tracepoint-event.h>
