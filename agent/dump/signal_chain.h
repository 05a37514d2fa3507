// Calls an observer before the job's own handling of a fatal signal or SIGTERM, and leaves the
// outcome unchanged. docs/guides/hang.md says what the job can still notice.
//
// One thread at a time calls these, apart from those marked as safe in a signal handler.

#ifndef PROFCTL_AGENT_DUMP_SIGNAL_CHAIN_H_
#define PROFCTL_AGENT_DUMP_SIGNAL_CHAIN_H_

#include <cstdint>

namespace profctl::agent {

struct CaughtSignal {
  int number = 0;
  uint32_t tid = 0;
  const void* context = nullptr;  // The handler's ucontext_t, where it is known.
};

// Runs in a signal handler with every signal blocked, on one thread at a time, and never in a
// forked child. Where the job may survive, it runs only a few times for each signal.
using SignalObserver = void(const CaughtSignal&);

// Installs the handlers. Returns false if there is an observer already.
bool StartObservingSignals(SignalObserver* observer);

// Puts the agent's handlers back in front of any that the job has installed since the last call.
void RetakeSignals();

// Returns a SIGTERM or SIGQUIT that would have ended the process, but has been pending since the
// last call because the thread cannot run a handler, as in a read from a hung file server. Returns
// 0 if there is none.
int FindStuckSignal();

// Ends the process by the default action of `signal`.
void DieOf(int signal);

// Restores the job's handlers, and waits for a running observer to return. A handler of the agent's
// that cannot be removed only passes its signal on.
void StopObservingSignals();

// Lets handlers run on this thread after its stack has overflowed.
void ProvideSignalStack();

// From now on a fault on thread `tid` parks that thread for ever, so that it cannot end the process
// in place of the signal being observed. 0 means no thread. Safe in a signal handler.
void ContainFaultsOf(uint32_t tid);
// Whether a thread has been parked in that way since StartObservingSignals. Safe in a signal
// handler.
bool FaultWasContained();

// Safe in a signal handler, and not a cancellation point.
void SleepOneMillisecond();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DUMP_SIGNAL_CHAIN_H_
