#include "server/service/service.h"

#include <algorithm>
#include <utility>

#include "agent/record/step_summarizer.h"
#include "agent/worker/description.h"
#include "agent/worker/step_summaries.h"
#include "base/status_macros.h"
#include "server/service/capture_slot.h"
#include "server/service/held_capture.h"
#include "server/service/profile_stream.h"
#include "server/service/snapshot_stream.h"

namespace profctl::server {

absl::StatusOr<std::unique_ptr<ProfilerService>> ProfilerService::Make(
    const agent::Settings& settings) {
  ASSIGN_OR_RETURN(agent::Recorder * recorder,
                   agent::Recorder::Start({.memory_bytes = settings.memory_bytes}));
  agent::KeepStepSummaries(settings.step_summaries);
  agent::UpdateIdentity(settings.given, settings.launcher);
  std::unique_ptr<ProfilerService> service(new ProfilerService(*recorder, settings));
  if (settings.flight_categories != 0) {
    ASSIGN_OR_RETURN(service->flight_,
                     agent::FlightRecorder::Start(*recorder, settings.flight_categories));
  }
  if (!settings.dump_dir.empty()) {
    ASSIGN_OR_RETURN(service->dump_, agent::SignalDump::Arm(settings.dump_dir, recorder->clock(),
                                                            service->flight_.get()));
  }
  return service;
}

ProfilerService::ProfilerService(agent::Recorder& recorder, const agent::Settings& settings)
    : recorder_(recorder), slurm_job_(settings.slurm_job) {}

ProfilerService::~ProfilerService() {
  dump_.reset();
  flight_.reset();
  recorder_.JoinIfUnused();
}

v1::StatusResponse ProfilerService::Status(const v1::StatusRequest& request) const {
  v1::StatusResponse response;
  agent::DescribeWorker(*response.mutable_worker());
  const agent::Clock& clock = recorder_.clock();
  if (agent::KeepsStepSummaries() && request.summary_steps() > 0) {
    const int64_t age_ns = std::clamp<int64_t>(request.summary_age_ns(), 0, trace::kMaxTimeNs);
    agent::DescribeSteps(clock, request.summary_steps(), -trace::kMaxTimeNs, clock.NowNs() - age_ns,
                         *response.mutable_summaries());
  }
  if (agent::KeepsStepSummaries() && request.step_history()) {
    agent::DescribeStepHistory(clock, *response.mutable_summaries());
  }
  agent::DescribeProgress(clock, *response.mutable_progress(), request.recent_steps());
  response.set_flight_recorder(flight_ != nullptr);
  response.set_slurm_job(slurm_job_);
  response.set_busy(!CaptureSlot::Get().WaitUntilFree(0));
  return response;
}

v1::ClockResponse ProfilerService::Clock() const {
  v1::ClockResponse response;
  response.set_time_ns(recorder_.clock().NowNs());
  return response;
}

absl::Status ProfilerService::Profile(const v1::ProfileRequest& request,
                                      const ProfileCall& call) const {
  return StreamProfile(recorder_, request, call);
}

absl::Status ProfilerService::Snapshot(const v1::SnapshotRequest& request,
                                       const ProfileCall& call) const {
  return StreamSnapshot(recorder_.clock(), flight_.get(), request, call);
}

v1::StopResponse ProfilerService::Stop(const v1::StopRequest& request) const {
  v1::StopResponse response;
  response.set_stopped(
      CaptureSlot::Get().Stop(request.capture_id(), agent::Consumer::Ending::kStopped) ||
      (request.capture_id() == 0 && HoldsCapture()));
  recorder_.Flush();
  return response;
}

void EndCaptureForShutdown() {
  constexpr int64_t kDeliveryNs = 700'000'000;
  CaptureSlot& slot = CaptureSlot::Get();
  if (slot.Stop(0, agent::Consumer::Ending::kShutdown)) slot.WaitUntilFree(kDeliveryNs);
}

}  // namespace profctl::server
