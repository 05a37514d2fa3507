// A single-threaded program may call exit() in a signal handler that interrupted malloc. Once the
// agent has added its threads, malloc holds a lock there, and exit handlers would wait for it for
// ever. This has them skipped instead.

#ifndef PROFCTL_AGENT_RUN_EXIT_GUARD_H_
#define PROFCTL_AGENT_RUN_EXIT_GUARD_H_

#include "absl/status/status.h"

namespace profctl::profile {

// Call it once per process.
absl::Status GuardExit();

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_RUN_EXIT_GUARD_H_
