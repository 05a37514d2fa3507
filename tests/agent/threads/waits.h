// Functions that block in known places. waits.cc is compiled once for each way of making frames.

#ifndef PROFCTL_TESTS_AGENT_THREADS_WAITS_H_
#define PROFCTL_TESTS_AGENT_THREADS_WAITS_H_

#include <pthread.h>

namespace profctl::testing {

// Each is the outermost of the frames that its comment lists, from the innermost.
struct Waits {
  void (*read)(int pipe);                // Read, Middle, ReadsPipe
  void (*poll)(int pipe);                // Poll, Polls
  void (*by_pointer)(int pipe);          // Read, CallsByPointer
  void (*over_stale_frames)(int pipe);   // ReadIntoBuffer, LeavesStaleFrames
  void (*with_alloca)(int pipe);         // ReadIntoAlloca, LeavesStaleFramesForAlloca
  void (*alloca_by_pointer)(int pipe);   // ReadIntoAlloca, CallsAllocaByPointer
  void (*large_frame)(int pipe);         // HasLargeFrame
  void (*recurse)(int pipe, int depth);  // Read, and Recurse depth + 1 times
  void (*lock)(pthread_mutex_t* mutex);  // Locks
  void (*sleep)();                       // Sleeps, until a signal
};

extern const Waits kUnoptimized;
extern const Waits kOptimized;
extern const Waits kFramePointers;

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_AGENT_THREADS_WAITS_H_
