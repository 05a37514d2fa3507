#include "server/tensorflow/xspace_capture.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <utility>
#include <vector>

#include "agent/os/mapped_array.h"
#include "agent/worker/description.h"
#include "base/status_macros.h"
#include "convert/export/encoding/wire.h"
#include "convert/export/tensorflow/xspace_writer.h"
#include "profctl/v1/capture.pb.h"
#include "profctl/v1/tensorflow_profiler.pb.h"
#include "server/service/capture_slot.h"
#include "server/tensorflow/options.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/file/messages.h"

namespace profctl::server {
namespace {

using Ending = agent::Consumer::Ending;

// Field numbers, from tensorflow_profiler.proto.
enum TfProfileResponse : uint8_t { kToolData = 6, kEmptyTrace = 7, kXSpace = 8 };
enum TfToolData : uint8_t { kName = 1, kData = 2 };

constexpr int64_t kCancelPollNs = 100'000'000;
// Room beyond the writer's limit, for the event that passes it, the warnings, and the framing.
constexpr uint64_t kSlackBytes = 1 << 20;

// The total size of all live replies. One whose client has stopped reading outlives its hold on the
// slot. Relaxed, because it only sizes the next reply, and the slot's mutex orders those.
constinit std::atomic<size_t> reply_bytes{0};

// A TfProfileResponse in wire form. It is mapped, so destroying it returns its memory at once.
class XSpaceReply {
 public:
  explicit XSpaceReply(size_t size) : size_(size), bytes_(size) {
    reply_bytes.fetch_add(size_, std::memory_order_relaxed);
  }
  ~XSpaceReply() { reply_bytes.fetch_sub(size_, std::memory_order_relaxed); }

  // Null if the kernel refused.
  char* data() const { return bytes_.ok() ? &bytes_[0] : nullptr; }
  size_t size() const { return size_; }

 private:
  const size_t size_;
  const agent::MappedArray<char> bytes_;
};

struct Recording {
  int64_t start_ns = 0;
  agent::Consumer::End end{};
  std::deque<std::shared_ptr<const trace::Chunk>> chunks;
  uint64_t events_not_held = 0;
  uint64_t most_events = 0;  // In one chunk.
};

// Once `max_bytes` are held, each chunk takes the place of the one before. The last one repeats the
// spans that are open, so those are still known at the end.
absl::StatusOr<Recording> Record(const CaptureSlot::Lease& lease, Call& call, size_t max_bytes) {
  agent::Consumer& consumer = lease.consumer();
  std::optional<int64_t> start_ns;
  while (!(start_ns = consumer.WaitForStart(kCancelPollNs))) {
    if (call.cancelled()) return absl::CancelledError();
  }
  Recording recording{.start_ns = *start_ns};
  size_t bytes = 0;
  bool replace = false;
  while (std::shared_ptr<const trace::Chunk> chunk = consumer.Next()) {
    if (call.cancelled()) return absl::CancelledError();
    lease.NoteProgress();
    if (replace) {
      recording.events_not_held += recording.chunks.back()->header.events;
      recording.chunks.pop_back();
    }
    bytes += chunk->bytes.capacity() + (2 * sizeof *chunk);
    replace = bytes > max_bytes;
    recording.most_events = std::max(recording.most_events, chunk->header.events);
    recording.chunks.push_back(std::move(chunk));
  }
  const std::optional<agent::Consumer::End> end = consumer.end();
  if (!end || end->ending == Ending::kFailed) {
    return agent::RecorderFailure();
  }
  recording.end = *end;
  return recording;
}

absl::Status Read(const Recording& recording, const CaptureSlot::Lease& lease, Call& call,
                  trace::DecodedChunk& decoded,
                  absl::FunctionRef<void(const trace::EventBatch&)> visit) {
  trace::ChunkDecoder decoder({.categories = lease.consumer().options().categories,
                               .origin_ns = recording.start_ns,
                               .from_ns = 0,
                               .to_ns = recording.end.time_ns - recording.start_ns});
  for (const std::shared_ptr<const trace::Chunk>& chunk : recording.chunks) {
    if (call.cancelled()) return absl::CancelledError();
    lease.NoteProgress();
    RETURN_IF_ERROR(decoder.Decode(chunk->bytes, decoded));
    visit(decoded.batch);
  }
  while (decoder.Finish(decoded)) visit(decoded.batch);
  return absl::OkStatus();
}

trace::CaptureInfo Describe(const agent::Clock& clock, const agent::Consumer& consumer,
                            const Recording& recording) {
  trace::CaptureInfo info{.start_wall_ns = clock.WallNs() - clock.NowNs() + recording.start_ns,
                          .duration_ns = recording.end.time_ns - recording.start_ns};
  trace::WorkerInfo& worker = info.workers.emplace_back();
  v1::Worker identity;
  agent::DescribeWorker(identity);
  trace::Describe(identity, v1::Progress(), worker);
  worker.address = worker.host;
  worker.recorded = true;
  worker.dropped = consumer.dropped();
  for (const auto& [source, field, category] : consumer.sources()) {
    const bool missing = source.method.empty();
    worker.sources.push_back({source.name, missing ? "none" : source.method, source.note});
    // The stock client asks for the GPU whether or not there is one, so its lack is no loss.
    if (missing && category != trace::kGpuCategory) {
      worker.unavailable.push_back({source.name, source.note});
    }
  }
  return info;
}

// Everything of the response that comes before the XSpace.
std::string ReplyHead(const v1::TfProfileRequest& request, bool empty, uint64_t xspace_bytes) {
  std::string head;
  if (empty) trace::AppendVarintField(head, kEmptyTrace, 1);
  if (request.emit_xspace()) {
    trace::AppendBytesHead(head, kXSpace, xspace_bytes);
    return head;
  }
  std::string tool;
  trace::AppendBytesField(tool, kName, "xplane.pb");
  trace::AppendBytesHead(tool, kData, xspace_bytes);
  trace::AppendBytesHead(head, kToolData, tool.size() + xspace_bytes);
  return head + tool;
}

// Returns `share` of the cap, or less where the cap is so small that decoding takes much of it.
uint64_t RoomForReply(uint64_t cap, uint64_t share, const Recording& recording) {
  const uint64_t decoding = (recording.most_events * sizeof(trace::Event)) + (cap / 16);
  const uint64_t spare = cap / 4 * 3;
  const uint64_t room =
      std::min({share, spare - std::min(spare, decoding), trace::kMaxXSpaceBytes - kSlackBytes});
  return room - std::min<uint64_t>(room, reply_bytes.load(std::memory_order_relaxed));
}

absl::StatusOr<std::unique_ptr<XSpaceReply>> Pack(const agent::Clock& clock,
                                                  const v1::TfProfileRequest& request,
                                                  const CaptureSlot::Lease& lease, Call& call,
                                                  const Recording& recording, uint64_t max_bytes,
                                                  std::vector<std::string> warnings) {
  trace::XSpaceWriter writer(max_bytes);
  trace::DecodedChunk decoded;
  // Reserve up front, since growing the vector would take half as much memory again.
  decoded.batch.events.reserve(recording.most_events + trace::kMaxDepth);
  RETURN_IF_ERROR(
      Read(recording, lease, call, decoded, [&](const auto& batch) { writer.Measure(batch); }));
  writer.LeaveOut(recording.events_not_held);

  const trace::CaptureInfo info = Describe(clock, lease.consumer(), recording);
  for (std::string& loss : trace::ListLosses(info)) warnings.push_back(std::move(loss));
  if (recording.end.ending == Ending::kShutdown) {
    warnings.emplace_back("the capture ended early, because the worker stopped serving");
  }
  const bool nothing = writer.kept() + writer.left_out() + info.workers[0].dropped.total() == 0;
  if (nothing) warnings.emplace_back("nothing was recorded; check that the job is running");
  // An empty trace makes the stock client discard the reply and capture again, which is wrong after
  // an early end.
  const bool empty = nothing && recording.end.ending == Ending::kDeadline;

  const size_t worker = 0;
  const uint64_t size = writer.Plan(info, {&worker, 1}, std::move(warnings));
  const std::string head = ReplyHead(request, empty, size);
  auto reply = std::make_unique<XSpaceReply>(head.size() + size);
  if (reply->data() == nullptr) return absl::ResourceExhaustedError("out of memory");
  writer.Place(std::ranges::copy(head, reply->data()).out);
  RETURN_IF_ERROR(
      Read(recording, lease, call, decoded, [&](const auto& batch) { writer.Write(batch); }));
  if (!writer.IsWhole()) {
    return absl::InternalError("the XSpace was encoded wrongly; please report this");
  }
  return reply;
}

}  // namespace

XSpaceCaptures::XSpaceCaptures(agent::Recorder& recorder, const agent::Settings& settings)
    : recorder_(recorder),
      cap_bytes_(settings.memory_bytes),
      flight_recorder_(settings.flight_categories != 0) {}

absl::Status XSpaceCaptures::Run(const v1::TfProfileRequest& request, Call& call) {
  std::vector<std::string> warnings;
  ASSIGN_OR_RETURN(
      const agent::ConsumerOptions options,
      ReadTensorFlowRequest(request, recorder_.clock(), call.time_left_ns(), warnings));
  std::unique_ptr<CaptureSlot::Lease> lease;
  {
    // Hold the lock across the claim, so that a Terminate which comes once recording has begun
    // finds the id.
    const MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(auto claimed,
                     CaptureSlot::Get().Claim(recorder_, options, [&call] { call.Cancel(); }));
    lease = std::move(claimed);
    session_id_ = request.session_id();
    capture_id_ = lease->id();
  }
  // The flight recorder keeps its ring and the threads' buffers in use.
  const size_t share = flight_recorder_ ? cap_bytes_ / 8 : cap_bytes_ / 2;
  ASSIGN_OR_RETURN(Recording recording, Record(*lease, call, share / 4));
  recorder_.Flush();  // Returns once the drain has given the buffers back.
  const uint64_t room = RoomForReply(cap_bytes_, share, recording);
  ASSIGN_OR_RETURN(auto reply, Pack(recorder_.clock(), request, *lease, call, recording, room,
                                    std::move(warnings)));
  recording.chunks.clear();
  call.Write({reply->data(), reply->size()});
  return absl::OkStatus();
}

void XSpaceCaptures::Terminate(std::string_view session_id) {
  const MutexLock lock(mutex_);
  if (capture_id_ != 0 && session_id == session_id_) {
    CaptureSlot::Get().Stop(capture_id_, Ending::kStopped);
  }
}

}  // namespace profctl::server
