#include "profctl/grpc_service.h"

#include "agent/settings.h"
#include "agent/this_thread.h"
#include "server/service.h"

namespace profctl {

GrpcService::GrpcService(const Options& options) {
  const profctl_options fields = internal::ToFields(options);
  const absl::StatusOr<agent::Settings> settings = agent::ReadSettings(&fields);
  const absl::StatusOr<agent::Recorder*> recorder =
      settings.ok() ? server::StartAgent(*settings) : settings.status();
  if (recorder.ok()) {
    service_ = server::MakeService(**recorder, settings->token, nullptr);
  } else {
    error_ = "profctl: " + std::string(recorder.status().message());
  }
}

void GrpcService::EndCapture() const {
  if (service_ != nullptr && !agent::InForkedChild()) server::EndCaptureForShutdown();
}

}  // namespace profctl
