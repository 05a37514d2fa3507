// Puts a function in front of whatever the job does at a fatal signal or SIGTERM, and leaves the
// outcome as it was. docs/dumps.md says what the job can still notice.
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
using SignalWitness = void(const CaughtSignal&);

// Returns false if there is a witness already.
bool StartWitnessing(SignalWitness* witness);

// Gets in front of the handlers that the job has installed since.
void RetakeSignals();

// A SIGTERM or SIGQUIT that would have ended the process, and that since the last call has waited
// for a thread which cannot run a handler, as in a read from a hung file server. Otherwise 0.
int FindStrandedSignal();
void DieOf(int signal);

// Returns once the witness has. Handlers that cannot be put back only pass their signals on.
void StopWitnessing();

// Lets handlers run on this thread after its stack has overflowed.
void ProvideSignalStack();

// Safe in a signal handler. A fault on thread `tid` then stops that thread for good, where it would
// have ended the process in place of the signal that is being witnessed. 0 is no thread.
void ContainFaultsOf(uint32_t tid);
// Safe in a signal handler. Whether that has happened since StartWitnessing.
bool FaultWasContained();

// Safe in a signal handler, and no cancellation point.
void SleepOneMillisecond();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DUMP_SIGNAL_CHAIN_H_
