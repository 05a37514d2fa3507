// What each of the job's threads is doing now. It needs no help from them: it takes no lock that
// they may hold, and sends them no signal. Thread-safe.

#ifndef PROFCTL_AGENT_THREADS_THREAD_STATES_H_
#define PROFCTL_AGENT_THREADS_THREAD_STATES_H_

#include <cstdint>
#include <vector>

#include "trace/model/capture_info.h"
#include "trace/model/thread_state.h"

namespace profctl::agent {

// A thread that waits in a signal handler, and should be shown as it was before the signal.
struct InterruptedThread {
  uint32_t tid = 0;
  const void* context = nullptr;  // The handler's ucontext_t.
};

struct ThreadStates {
  // In order of tid, without the agent's own and the caller. `leads` and `open_spans` are left
  // empty.
  std::vector<trace::ThreadState> threads;
  trace::SourceInfo source;  // Named "stacks". Its note says what is missing, and why.
};

// Takes milliseconds as a rule. It waits at most 0.5 s for running threads, and stops reading
// stacks after 1.5 s of its own CPU time. Concurrent calls take turns.
ThreadStates ReadThreadStates(const InterruptedThread& interrupted = {});

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_THREADS_THREAD_STATES_H_
