// Serves one Profile call: runs the capture and turns its chunks into responses.

#ifndef PROFCTL_SERVER_PROFILE_STREAM_H_
#define PROFCTL_SERVER_PROFILE_STREAM_H_

#include <functional>

#include "absl/status/status.h"
#include "agent/recorder.h"

namespace profctl::v1 {
class ProfileRequest;
class ProfileResponse;
}  // namespace profctl::v1

namespace profctl::server {

// The call's stream, whatever carries it.
struct ProfileCall {
  // Blocks until the client has room. Returns false once the stream has closed.
  std::function<bool(const v1::ProfileResponse&)> write;
  std::function<bool()> cancelled;
  // Closes the stream. Called from another thread.
  std::function<void()> cancel;
};

absl::Status StreamProfile(agent::Recorder& recorder, const v1::ProfileRequest& request,
                           const ProfileCall& call);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_PROFILE_STREAM_H_
