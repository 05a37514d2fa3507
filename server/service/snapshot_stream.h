// Serves a Snapshot call. One runs at a time, because each keeps a ring's worth of chunks alive.
// Thread-safe.

#ifndef PROFCTL_SERVER_SERVICE_SNAPSHOT_STREAM_H_
#define PROFCTL_SERVER_SERVICE_SNAPSHOT_STREAM_H_

#include "absl/status/status.h"
#include "agent/consumers/flight_recorder.h"
#include "agent/record/clock.h"
#include "server/service/profile_call.h"

namespace profctl::v1 {
class SnapshotRequest;
}  // namespace profctl::v1

namespace profctl::server {

// `flight` is null where the flight recorder is off. Fails with AlreadyExists if another snapshot
// goes on being read for too long.
absl::Status StreamSnapshot(const agent::Clock& clock, const agent::FlightRecorder* flight,
                            const v1::SnapshotRequest& request, const ProfileCall& call);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_SNAPSHOT_STREAM_H_
