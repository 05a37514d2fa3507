#include "profctl/grpc_service.h"

#include <grpcpp/grpcpp.h>

#include <new>
#include <utility>

#include "agent/record/this_thread.h"
#include "agent/worker/settings.h"
#include "profctl/v1/profiler.grpc.pb.h"
#include "server/own_server_access.h"
#include "server/service/capture_slot.h"
#include "server/service/held_capture.h"
#include "server/service/service.h"

namespace profctl {
namespace {

using Context = grpc::ServerContext;
using Writer = grpc::ServerWriter<v1::ProfileResponse>;

server::ProfileCall CallOn(Context* context, Writer* writer) {
  return {
      .write = [writer](const v1::ProfileResponse& response) { return writer->Write(response); },
      .cancelled = [context] { return context->IsCancelled(); },
      .cancel = [context] { context->TryCancel(); }};
}

class LibraryService final : public v1::Profiler::Service {
 public:
  LibraryService(std::unique_ptr<server::ProfilerService> service, server::OwnServerAccess access)
      : service_(std::move(service)), access_(std::move(access)) {}

  grpc::Status Profile(Context* context, const v1::ProfileRequest* request,
                       Writer* writer) override {
    return Serve(*context, [&] { return service_->Profile(*request, CallOn(context, writer)); });
  }

  grpc::Status Snapshot(Context* context, const v1::SnapshotRequest* request,
                        Writer* writer) override {
    return Serve(*context, [&] { return service_->Snapshot(*request, CallOn(context, writer)); });
  }

  grpc::Status Start(Context* context, const v1::StartRequest* request,
                     v1::StartResponse* response) override {
    return Serve(*context, [&] {
      return server::StartHeldCapture(
          service_->recorder(), *request, [context] { return context->IsCancelled(); }, *response);
    });
  }

  grpc::Status Dump(Context* context, const v1::DumpRequest* /*request*/, Writer* writer) override {
    return Serve(*context, [&] { return server::DumpHeldCapture(CallOn(context, writer)); });
  }

  grpc::Status Status(Context* context, const v1::StatusRequest* request,
                      v1::StatusResponse* response) override {
    return Serve(*context, [&] {
      *response = service_->Status(*request);
      return absl::OkStatus();
    });
  }

  grpc::Status Clock(
      Context* context,
      grpc::ServerReaderWriter<v1::ClockResponse, v1::ClockRequest>* stream) override {
    return Serve(*context, [&] {
      v1::ClockRequest request;
      while (stream->Read(&request) && stream->Write(service_->Clock())) continue;
      return absl::OkStatus();
    });
  }

  grpc::Status Stop(Context* context, const v1::StopRequest* request,
                    v1::StopResponse* response) override {
    return Serve(*context, [&] {
      *response = service_->Stop(*request);
      return absl::OkStatus();
    });
  }

  grpc::Status Shorten(Context* context, const v1::ShortenRequest* request,
                       v1::ShortenResponse* /*response*/) override {
    return Serve(*context, [&] {
      server::CaptureSlot::Get().Shorten(request->capture_id(), request->end_ns());
      return absl::OkStatus();
    });
  }

 private:
  grpc::Status Serve(const Context& context, absl::FunctionRef<absl::Status()> handle) const {
    try {
      absl::Status status = access_.Admit(context);
      if (status.ok()) status = handle();
      return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
    } catch (const std::bad_alloc&) {
      return {grpc::StatusCode::RESOURCE_EXHAUSTED, "out of memory"};
    }
  }

  const std::unique_ptr<server::ProfilerService> service_;
  const server::OwnServerAccess access_;
};

}  // namespace

GrpcService::GrpcService(const Options& options) {
  const profctl_options fields = internal::ToFields(options);
  const absl::StatusOr<agent::Settings> settings = agent::ReadSettings(&fields);
  auto access = settings.ok() ? server::OwnServerAccess::Make(*settings) : settings.status();
  auto service = access.ok() ? server::ProfilerService::Make(*settings) : access.status();
  if (service.ok()) {
    credentials_ = access->Credentials();
    service_ = std::make_shared<LibraryService>(*std::move(service), *std::move(access));
  } else {
    error_ = "profctl: " + std::string(service.status().message());
  }
}

void GrpcService::EndCapture() const {
  if (service_ != nullptr && !agent::InForkedChild()) server::EndCaptureForShutdown();
}

}  // namespace profctl
