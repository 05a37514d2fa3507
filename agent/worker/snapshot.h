// A snapshot of this process, in the pieces that a stream or a file needs. Thread-safe.

#ifndef PROFCTL_AGENT_WORKER_SNAPSHOT_H_
#define PROFCTL_AGENT_WORKER_SNAPSHOT_H_

#include <cstdint>
#include <vector>

#include "agent/consumers/flight_recorder.h"
#include "agent/threads/thread_states.h"
#include "profctl/v1/capture.pb.h"

namespace profctl::agent {

struct Snapshot {
  v1::CaptureStarted started;
  std::vector<v1::Threads> threads;  // Each fits in a message.
  History history;
  v1::CaptureEnded ended;
};

// The window reaches back `last_ns`. `flight` is null where the flight recorder is off.
Snapshot TakeSnapshot(const Clock& clock, const FlightRecorder* flight, int64_t last_ns,
                      const InterruptedThread& interrupted = {});

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_WORKER_SNAPSHOT_H_
