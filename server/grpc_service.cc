#include "profctl/grpc_service.h"

#include "agent/record/this_thread.h"
#include "agent/worker/settings.h"
#include "server/service/service.h"

namespace profctl {

GrpcService::GrpcService(const Options& options) {
  const profctl_options fields = internal::ToFields(options);
  const absl::StatusOr<agent::Settings> settings = agent::ReadSettings(&fields);
  const absl::StatusOr<agent::Recorder*> recorder =
      settings.ok() ? server::StartAgent(*settings) : settings.status();
  const auto service =
      recorder.ok() ? server::MakeService(**recorder, *settings, nullptr) : recorder.status();
  if (service.ok()) {
    service_ = *service;
  } else {
    error_ = "profctl: " + std::string(service.status().message());
  }
}

void GrpcService::EndCapture() const {
  if (service_ != nullptr && !agent::InForkedChild()) server::EndCaptureForShutdown();
}

}  // namespace profctl
