// What a profile takes from its process, in the same way as a server would.

#ifndef PROFCTL_AGENT_PROFILE_PROCESS_H_
#define PROFCTL_AGENT_PROFILE_PROCESS_H_

#include "absl/status/statusor.h"
#include "agent/consumers/recorder.h"

namespace profctl::v1 {
class WorkerRecord;
}  // namespace profctl::v1

namespace profctl::profile {

// Starts the recorder if need be. Reads the environment, so it is for the caller's thread.
absl::StatusOr<agent::Recorder*> StartRecorder();

// Fills in who the worker is. Its address is its program's name and its pid.
void DescribeProcess(v1::WorkerRecord& record);

// Fills in the step and the collectives that it entered last.
void DescribeProgress(const agent::Clock& clock, v1::WorkerRecord& record);

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_PROCESS_H_
