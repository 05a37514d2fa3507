// /tensorflow.ProfilerService/, which TensorFlow's client and TensorBoard's capture button call.
// No descriptor declares it, since one in TensorFlow's package would abort a process that has
// TensorFlow's own.

#ifndef PROFCTL_SERVER_TENSORFLOW_SERVICE_H_
#define PROFCTL_SERVER_TENSORFLOW_SERVICE_H_

#include <vector>

#include "agent/consumers/recorder.h"
#include "agent/worker/settings.h"
#include "server/grpc/method.h"

namespace profctl::server {

void AddTensorFlowMethods(agent::Recorder& recorder, const agent::Settings& settings,
                          std::vector<Method>& methods);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_TENSORFLOW_SERVICE_H_
