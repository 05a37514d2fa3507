// The one thread of the agent's that stays among the job's descriptors, and lives for as long as
// any other does. It opens nothing.
//
// A process ends with its last thread, so after pthread_exit in main the agent's threads would keep
// it alive for ever, with every signal blocked. The keeper then calls exit, as glibc would have. It
// also runs what the other threads need done with the job's descriptors. Thread-safe.

#ifndef PROFCTL_AGENT_OS_KEEPER_H_
#define PROFCTL_AGENT_OS_KEEPER_H_

#include "absl/functional/function_ref.h"

namespace profctl::agent {

// Starts the keeper if need be, and returns 0 or an error number. After 0, it runs at least until
// ReleaseKeeper. Only one of the job's threads may take the first hold.
int HoldKeeper();
void ReleaseKeeper();

// Counts the calling thread as the agent's, and holds the keeper, which must be running.
class AgentThreadScope {
 public:
  AgentThreadScope();
  AgentThreadScope(const AgentThreadScope&) = delete;
  AgentThreadScope& operator=(const AgentThreadScope&) = delete;
  ~AgentThreadScope();
};

// Runs `task` there and waits for it, or returns false if the keeper is ending the process. The
// caller must hold the keeper.
bool RunOnKeeper(absl::FunctionRef<void()> task);

// The same without waiting, for a signal handler. A later task replaces one that has not begun.
void PostToKeeper(void (*task)());

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_KEEPER_H_
