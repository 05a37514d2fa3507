// Makes a worker of a process that `profctl run` started, as soon as the agent is loaded: it serves
// until the program serves for itself, and profiles the whole run if that was asked for. Where the
// Python package loaded the agent, that waits for profctl_internal_run_start. Outside the command
// this does nothing.

#ifndef PROFCTL_AGENT_RUN_UNDER_RUN_H_
#define PROFCTL_AGENT_RUN_UNDER_RUN_H_

#include "profctl/c_api.h"

namespace profctl::profile {

// Closes the server that `profctl run` started, if any, so that the program's own can replace it.
void StopRunServer();

}  // namespace profctl::profile

// Does what a worker does at exit. It is for a worker that is about to call _exit, as the children
// that Python's multiprocessing forks do.
extern "C" PROFCTL_EXPORT void profctl_internal_run_finish() noexcept;

#endif  // PROFCTL_AGENT_RUN_UNDER_RUN_H_
