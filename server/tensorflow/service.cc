#include "server/tensorflow/service.h"

#include <memory>
#include <string>
#include <utility>

#include "base/status_macros.h"
#include "profctl/v1/tensorflow_profiler.pb.h"
#include "server/tensorflow/monitor.h"
#include "server/tensorflow/xspace_capture.h"

namespace profctl::server {

void AddTensorFlowMethods(agent::Recorder& recorder, const agent::Settings& settings,
                          std::vector<Method>& methods) {
  const auto captures = std::make_shared<XSpaceCaptures>(recorder, settings);
  const auto profile = [captures](const v1::TfProfileRequest& request, Call& call) {
    return captures->Run(request, call);
  };
  const auto terminate = [captures](const v1::TfTerminateRequest& request, Call& call) {
    captures->Terminate(request.session_id());
    return call.Write("") ? absl::OkStatus() : absl::CancelledError();
  };
  const auto monitor = [&recorder](const v1::TfMonitorRequest& request, Call& call) {
    ASSIGN_OR_RETURN(std::string text,
                     MonitorSteps(recorder.clock(), request.duration_ms(), request.timestamp(),
                                  [&call] { return call.cancelled(); }));
    v1::TfMonitorResponse response;
    response.set_data(std::move(text));
    return Answer(call, response);
  };
  constexpr Method::Kind kBlocking = Method::Kind::kBlocking;
  methods.insert(
      methods.end(),
      {{"/tensorflow.ProfilerService/Profile", kBlocking, Parsing<v1::TfProfileRequest>(profile)},
       {"/tensorflow.ProfilerService/Terminate", kBlocking,
        Parsing<v1::TfTerminateRequest>(terminate)},
       {"/tensorflow.ProfilerService/Monitor", kBlocking, Parsing<v1::TfMonitorRequest>(monitor)}});
}

}  // namespace profctl::server
