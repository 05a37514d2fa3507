// Finds out whether a system call is safe to make. Some seccomp filters, such as systemd's, kill a
// process for a call that they forbid instead of returning an error, and a filter cannot be read.
//
// So a short-lived child makes the call first, with all arguments zero. It shares the job's memory,
// because a fork would stall a large job and, on older kernels, take its pages from under RDMA. The
// job gets no SIGCHLD, and its wait() does not see the child. Thread-safe.

#ifndef PROFCTL_AGENT_OS_SECCOMP_TRIAL_H_
#define PROFCTL_AGENT_OS_SECCOMP_TRIAL_H_

#include <cstdint>

namespace profctl::agent {

enum class Trial : uint8_t {
  kSurvived,  // Also without a filter, or with PROFCTL_TRUST_SECCOMP=1.
  kKilled,
  kNotTried,  // The trial itself might have killed the job.
};

// The answer is for the calling thread's filters. Another thread can add one at any time, so ask
// just before each use. Asking again starts no child while the filters are the same.
Trial TrySystemCall(int number);

inline bool SurvivesSystemCall(int number) { return TrySystemCall(number) == Trial::kSurvived; }

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_SECCOMP_TRIAL_H_
