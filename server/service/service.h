// The calls of profctl.v1.Profiler over the process's recorder, whatever server carries them.
// Thread-safe.

#ifndef PROFCTL_SERVER_SERVICE_SERVICE_H_
#define PROFCTL_SERVER_SERVICE_SERVICE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "agent/consumers/flight_recorder.h"
#include "agent/consumers/recorder.h"
#include "agent/dump/signal_dump.h"
#include "agent/worker/settings.h"
#include "profctl/v1/profiler.pb.h"
#include "server/service/profile_call.h"

namespace profctl::server {

class ProfilerService {
 public:
  // Starts the process's recorder if need be, and records who the worker is. The flight recorder
  // runs for as long as the service lives.
  static absl::StatusOr<std::unique_ptr<ProfilerService>> Make(const agent::Settings& settings);
  ~ProfilerService();

  agent::Recorder& recorder() const { return recorder_; }

  // These two never wait.
  v1::StatusResponse Status(const v1::StatusRequest& request) const;
  v1::ClockResponse Clock() const;

  absl::Status Profile(const v1::ProfileRequest& request, const ProfileCall& call) const;
  absl::Status Snapshot(const v1::SnapshotRequest& request, const ProfileCall& call) const;
  v1::StopResponse Stop(const v1::StopRequest& request) const;
  // server/service/held_capture.h has Start and Dump.

 private:
  ProfilerService(agent::Recorder& recorder, const agent::Settings& settings);

  agent::Recorder& recorder_;
  const std::string slurm_job_;
  std::unique_ptr<agent::FlightRecorder> flight_;
  std::unique_ptr<agent::SignalDump> dump_;
};

// Ends a running capture, and waits briefly for its client to take the rest. Call this before
// shutting the server down, which would otherwise cut the capture off.
void EndCaptureForShutdown();

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_SERVICE_H_
