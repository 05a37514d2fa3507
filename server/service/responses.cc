#include "server/service/responses.h"

#include <optional>
#include <utility>

#include "agent/worker/description.h"
#include "server/service/request.h"

namespace profctl::server {
namespace {

using Ending = agent::Consumer::Ending;

v1::CaptureEnded::Reason ToReason(Ending ending) {
  if (ending == Ending::kDeadline) return v1::CaptureEnded::REASON_DEADLINE;
  return ending == Ending::kStopped ? v1::CaptureEnded::REASON_STOPPED
                                    : v1::CaptureEnded::REASON_SHUTDOWN;
}

}  // namespace

absl::StatusOr<v1::CaptureStarted> AwaitStart(const agent::Clock& clock,
                                              const CaptureSlot::Lease& lease,
                                              const v1::ProfileRequest& request,
                                              const std::function<bool()>& cancelled) {
  constexpr int64_t kCancelPollNs = 100'000'000;
  std::optional<int64_t> start_ns;
  while (!(start_ns = lease.consumer().WaitForStart(kCancelPollNs))) {
    if (cancelled()) return absl::CancelledError();
  }
  v1::CaptureStarted started;
  started.set_capture_id(lease.id());
  started.set_start_ns(*start_ns);
  agent::DescribeWorker(*started.mutable_worker());
  // The steps just before the capture show how much it slows the job.
  constexpr size_t kStepsBefore = 32;
  agent::DescribeProgress(clock, *started.mutable_progress(), kStepsBefore);
  ListSources(request, lease.consumer(), started);
  return started;
}

absl::Status Responses::Send(v1::ProfileResponse& response) {
  if (const trace::Dropped dropped = lease_.consumer().dropped(); dropped != reported_) {
    reported_ = dropped;
    agent::DescribeDrops(dropped, *response.mutable_dropped());
  }
  if (!call_.write(response)) return absl::CancelledError("the stream has closed");
  lease_.NoteProgress();
  return absl::OkStatus();
}

absl::Status Responses::SendStart(const v1::CaptureStarted& started) {
  v1::ProfileResponse response;
  *response.mutable_started() = started;
  return Send(response);
}

absl::Status Responses::SendChunk(const trace::Chunk& chunk) {
  v1::ProfileResponse response;
  response.set_chunk(chunk.bytes);
  return Send(response);
}

absl::Status Responses::SendEnd(v1::CaptureEnded more) {
  const std::optional<agent::Consumer::End> end = lease_.consumer().end();
  if (!end || end->ending == Ending::kFailed) {
    return agent::RecorderFailure();
  }
  v1::ProfileResponse response;
  v1::CaptureEnded& ended = *response.mutable_ended() = std::move(more);
  ended.set_end_ns(end->time_ns);
  ended.set_reason(ToReason(end->ending));
  for (const agent::SourceReport& report : lease_.consumer().sources()) {
    if (!report.info.method.empty()) agent::DescribeSource(report.info, *ended.add_sources());
  }
  v1::Worker worker;
  agent::DescribeWorker(worker);
  *ended.mutable_groups() = worker.groups();
  return Send(response);
}

}  // namespace profctl::server
