// Keeps two ways of ending that work in a program without threads working once it has the agent's.
//
// - exit() in a signal handler that interrupted malloc. With threads, malloc holds a lock, and exit
//   handlers would wait for it for ever. They are skipped instead.
// - pthread_exit in main. The process ends with its last thread, which would never be the job's.

#ifndef PROFCTL_AGENT_RUN_EXIT_GUARD_H_
#define PROFCTL_AGENT_RUN_EXIT_GUARD_H_

#include "absl/status/status.h"

namespace profctl::profile {

// Once in a process.
absl::Status GuardExit();

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_RUN_EXIT_GUARD_H_
