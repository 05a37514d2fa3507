#include "server/service/service.h"

#include <grpcpp/grpcpp.h>

#include <new>
#include <utility>

#include "agent/consumers/flight_recorder.h"
#include "agent/dump/signal_dump.h"
#include "agent/worker/description.h"
#include "base/status_macros.h"
#include "profctl/v1/profiler.grpc.pb.h"
#include "rpc/refusals.h"
#include "rpc/token.h"
#include "server/service/capture_slot.h"
#include "server/service/held_capture.h"
#include "server/service/profile_stream.h"
#include "server/service/snapshot_stream.h"

namespace profctl::server {
namespace {

ProfileCall CallOn(grpc::ServerContext* context, grpc::ServerWriter<v1::ProfileResponse>* writer) {
  return {
      .write = [writer](const v1::ProfileResponse& response) { return writer->Write(response); },
      .cancelled = [context] { return context->IsCancelled(); },
      .cancel = [context] { context->TryCancel(); }};
}

class ProfilerService final : public v1::Profiler::Service {
 public:
  ProfilerService(agent::Recorder& recorder, const agent::Settings& settings,
                  const Siblings* siblings)
      : recorder_(recorder),
        token_(settings.token),
        slurm_job_(settings.slurm_job),
        siblings_(siblings) {}

  absl::Status StartFlightRecorder(const agent::Settings& settings) {
    if (settings.flight_categories != 0) {
      ASSIGN_OR_RETURN(auto flight,
                       agent::FlightRecorder::Start(recorder_, settings.flight_categories));
      flight_ = std::move(flight);
    }
    if (settings.dump_dir.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(auto dump,
                     agent::SignalDump::Arm(settings.dump_dir, recorder_.clock(), flight_.get()));
    dump_ = std::move(dump);
    return absl::OkStatus();
  }

  grpc::Status Snapshot(grpc::ServerContext* context, const v1::SnapshotRequest* request,
                        grpc::ServerWriter<v1::ProfileResponse>* writer) override {
    return Serve(*context, [&] {
      return StreamSnapshot(recorder_.clock(), flight_.get(), *request, CallOn(context, writer));
    });
  }

  grpc::Status Profile(grpc::ServerContext* context, const v1::ProfileRequest* request,
                       grpc::ServerWriter<v1::ProfileResponse>* writer) override {
    return Serve(*context,
                 [&] { return StreamProfile(recorder_, *request, CallOn(context, writer)); });
  }

  grpc::Status Start(grpc::ServerContext* context, const v1::StartRequest* request,
                     v1::StartResponse* response) override {
    return Serve(*context, [&] {
      return StartHeldCapture(
          recorder_, *request, [context] { return context->IsCancelled(); }, *response);
    });
  }

  grpc::Status Dump(grpc::ServerContext* context, const v1::DumpRequest* /*request*/,
                    grpc::ServerWriter<v1::ProfileResponse>* writer) override {
    return Serve(*context, [&] { return DumpHeldCapture(CallOn(context, writer)); });
  }

  grpc::Status Status(grpc::ServerContext* context, const v1::StatusRequest* request,
                      v1::StatusResponse* response) override {
    return Serve(*context, [&] {
      agent::DescribeWorker(*response->mutable_worker());
      agent::DescribeProgress(recorder_.clock(), *response->mutable_progress(),
                              request->recent_steps());
      response->set_flight_recorder(flight_ != nullptr);
      response->set_slurm_job(slurm_job_);
      response->set_busy(!CaptureSlot::Get().WaitUntilFree(0));
      if (siblings_ == nullptr) return absl::OkStatus();
      for (const Sibling& sibling : siblings_->List()) {
        v1::Sibling& listed = *response->add_siblings();
        listed.set_port(sibling.port);
        listed.set_same_job(sibling.same_job);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Clock(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::ClockResponse, v1::ClockRequest>* stream) override {
    return Serve(*context, [&] {
      v1::ClockRequest request;
      v1::ClockResponse response;
      while (stream->Read(&request)) {
        response.set_time_ns(recorder_.clock().NowNs());
        if (!stream->Write(response)) break;
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Stop(grpc::ServerContext* context, const v1::StopRequest* request,
                    v1::StopResponse* response) override {
    return Serve(*context, [&] {
      response->set_stopped(
          CaptureSlot::Get().Stop(request->capture_id(), agent::Consumer::Ending::kStopped) ||
          (request->capture_id() == 0 && HoldsCapture()));
      recorder_.Flush();
      return absl::OkStatus();
    });
  }

 private:
  // On a job's own server, nothing else would check the token.
  grpc::Status Serve(const grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status()> handle) const {
    if (!token_.empty()) {
      const auto entry = context.client_metadata().find(rpc::kAuthorizationKey);
      if (entry == context.client_metadata().end() ||
          !rpc::Authorizes({entry->second.data(), entry->second.size()}, token_)) {
        return {grpc::StatusCode::UNAUTHENTICATED, rpc::kTokenRefusal};
      }
    }
    try {
      const absl::Status status = handle();
      return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
    } catch (const std::bad_alloc&) {
      return {grpc::StatusCode::RESOURCE_EXHAUSTED, "out of memory"};
    }
  }

  agent::Recorder& recorder_;
  const std::string token_;
  const std::string slurm_job_;
  const Siblings* const siblings_;
  std::unique_ptr<agent::FlightRecorder> flight_;
  std::unique_ptr<agent::SignalDump> dump_;
};

}  // namespace

absl::StatusOr<agent::Recorder*> StartAgent(const agent::Settings& settings) {
  absl::StatusOr<agent::Recorder*> recorder =
      agent::Recorder::Start({.memory_bytes = settings.memory_bytes});
  if (recorder.ok()) agent::UpdateIdentity(settings.given, settings.launcher);
  return recorder;
}

absl::StatusOr<std::shared_ptr<grpc::Service>> MakeService(agent::Recorder& recorder,
                                                           const agent::Settings& settings,
                                                           const Siblings* siblings) {
  auto service = std::make_shared<ProfilerService>(recorder, settings, siblings);
  RETURN_IF_ERROR(service->StartFlightRecorder(settings));
  return service;
}

void EndCaptureForShutdown() {
  constexpr int64_t kDeliveryNs = 700'000'000;
  CaptureSlot& slot = CaptureSlot::Get();
  if (slot.Stop(0, agent::Consumer::Ending::kShutdown)) slot.WaitUntilFree(kDeliveryNs);
}

}  // namespace profctl::server
