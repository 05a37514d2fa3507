// Tries a system call where it can do no harm. Some seccomp filters, such as systemd's, kill a
// process for a call that they forbid instead of returning an error.

#ifndef PROFCTL_AGENT_OS_SECCOMP_TRIAL_H_
#define PROFCTL_AGENT_OS_SECCOMP_TRIAL_H_

namespace profctl::agent {

// Whether the calling thread would live through the system call `number`, with all arguments zero.
// Under a filter, a short-lived child process makes the call. The job is not told of that child.
bool SurvivesSystemCall(int number);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_SECCOMP_TRIAL_H_
