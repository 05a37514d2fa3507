// Gives each call site a 16-bit id, so that a span's begin is one word. Names are copied, which
// keeps a library that is unloaded during a capture harmless. Thread-safe and lock-free.

#ifndef PROFCTL_AGENT_RECORD_SITE_TABLE_H_
#define PROFCTL_AGENT_RECORD_SITE_TABLE_H_

#include <cstdint>

#include "trace/model/event.h"

namespace profctl::agent {

// Returns 0 if the name is too long for the table or the table is full. The caller then records
// the name with each span.
uint32_t RegisterSite(const trace::Name& name);

// `id` must have been read from a thread's log.
trace::Name SiteName(uint32_t id);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_SITE_TABLE_H_
