// Starts the agent's threads, which block signals. Otherwise a signal that the job blocks in order
// to wait for it would be delivered to one of them, and kill the process.

#ifndef PROFCTL_AGENT_OS_BACKGROUND_THREAD_H_
#define PROFCTL_AGENT_OS_BACKGROUND_THREAD_H_

#include <csignal>
#include <functional>
#include <thread>

#include "absl/status/statusor.h"

namespace profctl::agent {

// Blocks signals on this thread for a scope, so that any thread started inside inherits that.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

// `name` is a literal of at most 15 characters.
absl::StatusOr<std::thread> StartBackgroundThread(const char* name, std::function<void()> body);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_BACKGROUND_THREAD_H_
