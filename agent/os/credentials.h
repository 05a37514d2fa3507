// Linux keeps the user and the groups for each thread, and glibc's setuid and its kin signal each
// thread that glibc knows to make the same call. A thread that is started by a task which glibc
// does not know may have missed such a call. It would keep a privilege that the job has dropped, or
// fail the next call, for which glibc aborts.

#ifndef PROFCTL_AGENT_OS_CREDENTIALS_H_
#define PROFCTL_AGENT_OS_CREDENTIALS_H_

#include <sys/types.h>

#include <array>

namespace profctl::agent {

struct Credentials {
  static Credentials OfThisThread();
  bool operator==(const Credentials&) const = default;

  uid_t real_user = 0;
  uid_t effective_user = 0;
  uid_t saved_user = 0;
  std::array<gid_t, 3> groups{};
  int other_count = 0;
  std::array<gid_t, 64> other_groups{};
};

// Holds glibc's signal back, in this task and in the thread that it starts.
void DeferCredentialChanges();

// Lets the signal through again in that thread. Returns whether the thread has the `expected`
// credentials. If it has not, it must end.
bool ResumeCredentialChanges(const Credentials& expected);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_CREDENTIALS_H_
