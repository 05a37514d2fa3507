#include "server/profile_stream.h"

#include <memory>
#include <optional>
#include <utility>

#include "profctl/v1/profiler.pb.h"
#include "server/capture_slot.h"
#include "server/description.h"
#include "server/request.h"
#include "trace/chunk_decoder.h"
#include "trace/export/run_metadata_pieces.h"
#include "trace/messages.h"

namespace profctl::server {
namespace {

using Ending = agent::Consumer::Ending;

// Sends responses, with the counts of dropped events whenever they have changed.
class Responses {
 public:
  Responses(const CaptureSlot::Lease& lease,
            absl::FunctionRef<bool(const v1::ProfileResponse&)> write)
      : lease_(lease), write_(write) {}

  absl::Status Send(v1::ProfileResponse& response) {
    if (const trace::Dropped dropped = lease_.consumer().dropped(); dropped != reported_) {
      reported_ = dropped;
      response.mutable_dropped()->set_buffers_full(dropped.buffers_full);
      response.mutable_dropped()->set_too_deep(dropped.too_deep);
      response.mutable_dropped()->set_slow_reader(dropped.slow_reader);
    }
    if (!write_(response)) return absl::CancelledError("the stream has closed");
    lease_.NoteProgress();
    return absl::OkStatus();
  }

 private:
  const CaptureSlot::Lease& lease_;
  absl::FunctionRef<bool(const v1::ProfileResponse&)> write_;
  trace::Dropped reported_;
};

absl::Status SendChunks(agent::Consumer& consumer, Responses& responses) {
  while (const std::shared_ptr<const trace::Chunk> chunk = consumer.Next()) {
    v1::ProfileResponse response;
    response.set_chunk(chunk->bytes);
    if (absl::Status sent = responses.Send(response); !sent.ok()) return sent;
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

v1::CaptureEnded::Reason ToReason(Ending ending) {
  if (ending == Ending::kDeadline) return v1::CaptureEnded::REASON_DEADLINE;
  return ending == Ending::kStopped ? v1::CaptureEnded::REASON_STOPPED
                                    : v1::CaptureEnded::REASON_SHUTDOWN;
}

}  // namespace

absl::Status StreamProfile(agent::Recorder& recorder, const v1::ProfileRequest& request,
                           const ProfileCall& call) {
  const agent::Clock& clock = recorder.clock();
  const absl::StatusOr<agent::ConsumerOptions> options = ReadRequest(request, clock.NowNs());
  if (!options.ok()) return options.status();
  const auto lease = CaptureSlot::Get().Claim(recorder, *options, call.cancel);
  if (!lease.ok()) return lease.status();
  agent::Consumer& consumer = (*lease)->consumer();
  Responses responses(**lease, call.write);

  constexpr int64_t kLookForCancelNs = 100'000'000;
  std::optional<int64_t> start_ns;
  while (!(start_ns = consumer.WaitForStart(kLookForCancelNs))) {
    if (call.cancelled()) return absl::CancelledError();
  }
  v1::ProfileResponse first;
  v1::CaptureStarted& started = *first.mutable_started();
  started.set_capture_id((*lease)->id());
  started.set_start_ns(*start_ns);
  DescribeWorker(*started.mutable_worker());
  DescribeProgress(clock, *started.mutable_progress());
  ListSources(request, consumer, started);
  absl::Status status = responses.Send(first);
  if (!status.ok()) return status;

  status = request.encoding() == v1::ProfileRequest::ENCODING_CHUNKS
               ? SendChunks(consumer, responses)
               : SendRunMetadata(clock, started, consumer, responses, call.cancelled);
  if (!status.ok()) return status;

  const std::optional<agent::Consumer::End> end = consumer.end();
  if (!end || end->ending == Ending::kFailed) {
    return absl::InternalError("the recorder ran out of memory and has shut down");
  }
  v1::ProfileResponse last;
  last.mutable_ended()->set_end_ns(end->time_ns);
  last.mutable_ended()->set_reason(ToReason(end->ending));
  return responses.Send(last);
}

}  // namespace profctl::server
