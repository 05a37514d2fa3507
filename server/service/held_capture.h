// The capture that a Start call began. It outlives its client: the worker holds its chunks, within
// the cap, until they are dumped or another Start replaces them. Thread-safe.

#ifndef PROFCTL_SERVER_SERVICE_HELD_CAPTURE_H_
#define PROFCTL_SERVER_SERVICE_HELD_CAPTURE_H_

#include <functional>

#include "absl/status/status.h"
#include "agent/consumers/recorder.h"
#include "server/service/profile_call.h"

namespace profctl::v1 {
class StartRequest;
class StartResponse;
}  // namespace profctl::v1

namespace profctl::server {

absl::Status StartHeldCapture(agent::Recorder& recorder, const v1::StartRequest& request,
                              const std::function<bool()>& cancelled, v1::StartResponse& response);

bool HoldsCapture();

// Ends the held capture if it is running, and streams it. It is released only once all of it has
// been sent. Fails with NotFound if there is none.
absl::Status DumpHeldCapture(const ProfileCall& call);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_HELD_CAPTURE_H_
