// Tells when the job's last thread has ended, which would have ended a process without the agent.

#ifndef PROFCTL_AGENT_OS_JOB_END_H_
#define PROFCTL_AGENT_OS_JOB_END_H_

#include <optional>

namespace profctl::agent {

// The code that the process would have ended with, or nothing while it has more threads than
// `agent_threads`. While the thread that loaded the agent lives, this makes no system call, so a
// seccomp filter has nothing to kill for. Only one thread may ask at a time.
std::optional<int> ExitCodeIfJobEnded(int agent_threads);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_JOB_END_H_
