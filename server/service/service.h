// The Profiler service over the process's recorder, ready to register on a gRPC server.

#ifndef PROFCTL_SERVER_SERVICE_SERVICE_H_
#define PROFCTL_SERVER_SERVICE_SERVICE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "agent/consumers/recorder.h"
#include "agent/worker/settings.h"
#include "server/net/siblings.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace profctl::server {

// Starts the process's recorder if need be, and records who the worker is.
absl::StatusOr<agent::Recorder*> StartAgent(const agent::Settings& settings);

// `siblings` is null where the server does not announce itself, and otherwise outlives the service.
// With a token, every call must carry it. The flight recorder runs for as long as the service
// lives.
absl::StatusOr<std::shared_ptr<grpc::Service>> MakeService(agent::Recorder& recorder,
                                                           const agent::Settings& settings,
                                                           const Siblings* siblings);

// Ends a running capture, and waits briefly for its client to take the rest. Call this before
// shutting the gRPC server down, which would otherwise wait for the capture's deadline.
void EndCaptureForShutdown();

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_SERVICE_H_
