// Creates a thread with a stack of a chosen size, in a job whose thread-local data may be huge.

#ifndef PROFCTL_AGENT_OS_THREAD_SETUP_H_
#define PROFCTL_AGENT_OS_THREAD_SETUP_H_

#include <pthread.h>

#include <csignal>
#include <cstddef>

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

// Returns 0 or an error number. The process's first call must be on one of the job's threads, since
// it takes the loader's locks.
int CreateThread(size_t stack_bytes, void* (*run)(void*), void* argument, pthread_t& thread);

// glibc fills each new thread's copy of the job's thread-local data. This gives the pages that hold
// only zeros back to the kernel, from which they still read as zeros. Call it first in a thread.
void ReleaseThreadLocalPages();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_THREAD_SETUP_H_
