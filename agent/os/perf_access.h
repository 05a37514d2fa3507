// Whether this process may use perf events on its own threads, and on what terms.

#ifndef PROFCTL_AGENT_OS_PERF_ACCESS_H_
#define PROFCTL_AGENT_OS_PERF_ACCESS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"

namespace profctl::agent {

struct PerfAccess {
  // Add it to a record's time to get MonotonicNs. Records ignore a time namespace's offset.
  int64_t clock_offset_ns = 0;
  // What one source may take for rings. It leaves the job most of its RLIMIT_MEMLOCK.
  size_t lockable_bytes = 0;
};

// Tries a ring of `ring_bytes` on the calling thread. An error says why it did not work.
absl::StatusOr<PerfAccess> TryPerfEvents(size_t ring_bytes);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_PERF_ACCESS_H_
