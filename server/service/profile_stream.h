// Serves one Profile call: runs the capture and turns its chunks into responses.

#ifndef PROFCTL_SERVER_SERVICE_PROFILE_STREAM_H_
#define PROFCTL_SERVER_SERVICE_PROFILE_STREAM_H_

#include "absl/status/status.h"
#include "agent/consumers/recorder.h"
#include "server/service/profile_call.h"

namespace profctl::v1 {
class ProfileRequest;
}  // namespace profctl::v1

namespace profctl::server {

absl::Status StreamProfile(agent::Recorder& recorder, const v1::ProfileRequest& request,
                           const ProfileCall& call);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_PROFILE_STREAM_H_
