// The messages of a capture's stream, for Profile and Dump alike.

#ifndef PROFCTL_SERVER_SERVICE_RESPONSES_H_
#define PROFCTL_SERVER_SERVICE_RESPONSES_H_

#include <functional>

#include "absl/status/statusor.h"
#include "agent/record/clock.h"
#include "profctl/v1/profiler.pb.h"
#include "server/service/capture_slot.h"
#include "server/service/profile_call.h"

namespace profctl::server {

// Waits until recording has begun, and describes the start. Fails if the call is cancelled first.
absl::StatusOr<v1::CaptureStarted> AwaitStart(const agent::Clock& clock,
                                              const CaptureSlot::Lease& lease,
                                              const v1::ProfileRequest& request,
                                              const std::function<bool()>& cancelled);

// Sends responses, with the counts of dropped events whenever they have changed.
class Responses {
 public:
  Responses(const CaptureSlot::Lease& lease, const ProfileCall& call)
      : lease_(lease), call_(call) {}

  absl::Status Send(v1::ProfileResponse& response);
  absl::Status SendStart(const v1::CaptureStarted& started);
  absl::Status SendChunk(const trace::Chunk& chunk);
  // Call it after the consumer's last chunk.
  // It adds to `more`.
  absl::Status SendEnd(v1::CaptureEnded more = {});

 private:
  const CaptureSlot::Lease& lease_;
  const ProfileCall& call_;
  trace::Dropped reported_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_RESPONSES_H_
