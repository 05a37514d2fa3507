// /tensorflow.ProfilerService/, which TensorFlow's client and TensorBoard's capture button call.
// It checks no token itself, so it is only for the agent's own server, whose credentials do.

#ifndef PROFCTL_SERVER_TENSORFLOW_SERVICE_H_
#define PROFCTL_SERVER_TENSORFLOW_SERVICE_H_

#include <memory>

#include "agent/consumers/recorder.h"
#include "agent/worker/settings.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace profctl::server {

std::shared_ptr<grpc::Service> MakeTensorFlowService(agent::Recorder& recorder,
                                                     const agent::Settings& settings);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_TENSORFLOW_SERVICE_H_
