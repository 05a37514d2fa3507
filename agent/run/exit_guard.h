// A single-threaded program may exit in two ways that would hang once the agent adds its threads.
// This keeps both working.
//
// - exit() in a signal handler that interrupted malloc. With threads, malloc holds a lock, and
//   exit handlers would wait for it for ever. They are skipped instead.
// - pthread_exit in main. A process ends with its last thread, and the agent's never end.

#ifndef PROFCTL_AGENT_RUN_EXIT_GUARD_H_
#define PROFCTL_AGENT_RUN_EXIT_GUARD_H_

#include "absl/status/status.h"

namespace profctl::profile {

// Call it once per process.
absl::Status GuardExit();

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_RUN_EXIT_GUARD_H_
