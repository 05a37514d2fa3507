// glibc allocates a thread's thread-local data of a library that was loaded with dlopen at its
// first use, and ends the process if it cannot. The agent's own data is of the initial-exec model,
// which needs no allocation, and so is libstdc++'s in libprofctl.so. That leaves the other bundled
// libraries'.

#ifndef PROFCTL_AGENT_OS_THREAD_LOCALS_H_
#define PROFCTL_AGENT_OS_THREAD_LOCALS_H_

namespace profctl::agent {

// Has this thread's data allocated. Make sure that there is room first, as PrepareToAllocate does.
void AllocateThreadLocals();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_THREAD_LOCALS_H_
