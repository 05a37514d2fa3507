#include "server/service/profile_stream.h"

#include <memory>
#include <optional>
#include <utility>

#include "agent/record/step_summarizer.h"
#include "agent/worker/step_summaries.h"
#include "base/status_macros.h"
#include "convert/export/tensorflow/run_metadata_pieces.h"
#include "profctl/v1/profiler.pb.h"
#include "server/service/capture_slot.h"
#include "server/service/request.h"
#include "server/service/responses.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/file/messages.h"

namespace profctl::server {
namespace {

absl::Status SendChunks(agent::Consumer& consumer, Responses& responses) {
  while (const std::shared_ptr<const trace::Chunk> chunk = consumer.Next()) {
    RETURN_IF_ERROR(responses.SendChunk(*chunk));
  }
  return absl::OkStatus();
}

// `cancelled` is needed because a quiet worker has nothing to write, and so no write to fail.
absl::Status SendRunMetadata(const agent::Clock& clock, const v1::CaptureStarted& started,
                             agent::Consumer& consumer, Responses& responses,
                             absl::FunctionRef<bool()> cancelled) {
  trace::WorkerInfo worker;
  trace::Describe(started.worker(), started.progress(), worker);
  trace::RunMetadataPieces pieces(worker, clock.WallNs() - clock.NowNs());
  trace::ChunkDecoder decoder(
      {.categories = consumer.options().categories, .from_ns = started.start_ns()});
  trace::DecodedChunk decoded;
  const auto send_batch = [&] {
    return pieces.Add(decoded.batch, [&responses](v1::RunMetadata& piece) {
      v1::ProfileResponse response;
      *response.mutable_run_metadata() = std::move(piece);
      return responses.Send(response);
    });
  };
  absl::Status status;
  while (status.ok()) {
    const std::shared_ptr<const trace::Chunk> chunk = consumer.Next();
    if (const auto end = consumer.end()) decoder.set_to_ns(end->time_ns);
    if (chunk == nullptr) break;
    status = cancelled() ? absl::CancelledError() : decoder.Decode(chunk->bytes, decoded);
    if (status.ok()) status = send_batch();
  }
  while (status.ok() && decoder.Finish(decoded)) status = send_batch();
  return status;
}

}  // namespace

absl::Status StreamProfile(agent::Recorder& recorder, const v1::ProfileRequest& request,
                           const ProfileCall& call) {
  const agent::Clock& clock = recorder.clock();
  ASSIGN_OR_RETURN(const agent::ConsumerOptions options, ReadRequest(request, clock.NowNs()));
  ASSIGN_OR_RETURN(const auto lease, CaptureSlot::Get().Claim(recorder, options, call.cancel));
  agent::Consumer& consumer = lease->consumer();
  ASSIGN_OR_RETURN(const v1::CaptureStarted started,
                   AwaitStart(clock, *lease, request, call.cancelled));
  Responses responses(*lease, call);
  absl::Status status = responses.SendStart(started);
  RETURN_IF_ERROR(status);
  status = request.encoding() == v1::ProfileRequest::ENCODING_CHUNKS
               ? SendChunks(consumer, responses)
               : SendRunMetadata(clock, started, consumer, responses, call.cancelled);
  RETURN_IF_ERROR(status);
  v1::CaptureEnded ended;
  if (const auto end = consumer.end(); end && request.large_job() && agent::KeepsStepSummaries()) {
    agent::DescribeSteps(clock, trace::kMaxStepSummaries, started.start_ns(), end->time_ns,
                         *ended.mutable_summaries());
  }
  return responses.SendEnd(std::move(ended));
}

}  // namespace profctl::server
