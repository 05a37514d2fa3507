#include "client/worker_capture.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "trace/chunk_format.h"
#include "trace/messages.h"
#include "trace/system_clock.h"
#include "trace/text.h"

namespace profctl::client {
namespace {

using trace::MonotonicNs;
using trace::WorkerStatus;

// A round ends at whichever limit comes first, but never with so few pings that one delayed packet
// would decide it.
constexpr size_t kMinRoundPings = 4;
constexpr size_t kRoundPings = 32;
constexpr int64_t kRoundNs = 60'000'000;
constexpr int64_t kBetweenRoundsNs = 1'000'000'000;
// The last round only tightens the clock's bound, so it is not worth a long wait.
constexpr int64_t kLastRoundSilenceNs = 150'000'000;
// A window that reaches far back from the first round needs the drift, from two rounds this far
// apart.
constexpr int64_t kDriftBaseNs = 500'000'000;
// A worker is late if it misses a tenth of the window, within these bounds.
constexpr int64_t kMinLateNs = 150'000'000;
constexpr int64_t kMaxLateNs = 1'000'000'000;
constexpr int64_t kStopTimeoutNs = 60'000'000'000;

// The same in two processes just if their monotonic clocks are. Empty if that cannot be told.
const std::string& ClockId() {
  static const std::string kId = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::stringstream offsets;
    offsets << std::ifstream("/proc/self/timens_offsets").rdbuf();
    return boot.empty() ? boot : boot + offsets.str();
  }();
  return kId;
}

}  // namespace

WorkerCapture::WorkerCapture(uint32_t index, Contact contact, const Targets& targets,
                             trace::CaptureWriter* writer, CommonSteps* steps)
    : index_(index),
      address_(contact.address),
      targets_(targets),
      writer_(writer),
      steps_(steps),
      connection_(std::move(contact.connection)),
      heard_ns_(MonotonicNs()) {
  v1::WorkerRecord first;
  first.set_address(address_.ToString());
  // Its groups come with the start, and would be merged in twice.
  contact.reply.mutable_worker()->clear_groups();
  *first.mutable_worker() = contact.reply.worker();
  Write(first);
  if (contact.failure) End(*contact.failure);
}

void WorkerCapture::Write(const v1::WorkerRecord& update) {
  record_.MergeFrom(update);
  if (writer_ != nullptr) writer_->WriteWorker(index_, update);
}

void WorkerCapture::SetStatus(const Failure& failure) {
  if (record_.status() != v1::WorkerRecord::STATUS_UNSPECIFIED) return;
  v1::WorkerRecord update;
  update.set_status(static_cast<v1::WorkerRecord::Status>(failure.status));
  update.set_message(failure.message);
  Write(update);
  if (steps_ != nullptr && failure.status != WorkerStatus::kOk) steps_->Remove(index_);
}

void WorkerCapture::End(const Failure& failure) {
  if (done()) return;
  SetStatus(failure);
  stage_ = Stage::kDone;
  connection_.reset();
  EndRound();
}

bool WorkerCapture::WantsRound(int64_t now_ns) const {
  return !done() && stage_ != Stage::kReady && !in_round() && can_ping_ && now_ns >= next_round_ns_;
}

void WorkerCapture::StartRound() {
  round_start_ns_ = MonotonicNs();
  if (stage_ != Stage::kStreaming) heard_ns_ = *round_start_ns_;
  connection_->Ping([this](std::optional<trace::Ping> ping) { TakePing(ping); });
}

void WorkerCapture::TakePing(std::optional<trace::Ping> ping) {
  can_ping_ = ping && trace::IsValidTime(ping->worker_ns);
  if (can_ping_ && ping) {
    if (stage_ != Stage::kStreaming) heard_ns_ = ping->received_ns;
    round_.push_back(*ping);
    const bool has_time = ping->received_ns - round_.front().received_ns < kRoundNs;
    if (round_.size() < (has_time ? kRoundPings : kMinRoundPings)) {
      return connection_->Ping([this](std::optional<trace::Ping> next) { TakePing(next); });
    }
  }
  if (stage_ == Stage::kLastRound || (stage_ == Stage::kMeasuring && !can_ping_)) {
    return End({WorkerStatus::kLost,
                "the connection closed before the capture began; check that the job is running"});
  }
  if (stage_ == Stage::kMeasuring) {
    offset_ns_ = trace::ClockModel(round_).OffsetAt(round_.back().worker_ns);
    round_trip_ns_ = trace::kMaxTimeNs;
    for (const trace::Ping& each : round_) {
      round_trip_ns_ = std::min(round_trip_ns_, each.received_ns - each.sent_ns);
    }
    first_round_ = round_;
    stage_ = Stage::kReady;
  }
  EndRound();
}

void WorkerCapture::EndRound() {
  if (!round_.empty() && writer_ != nullptr) writer_->WritePings(index_, round_);
  round_.clear();
  round_start_ns_.reset();
  next_round_ns_ = MonotonicNs() + kBetweenRoundsNs;
}

bool WorkerCapture::BeginStreaming(int64_t start_ns) {
  if (stage_ != Stage::kReady) return false;
  stage_ = Stage::kStreaming;
  heard_ns_ = start_ns;
  // If it had to wait for a slower worker, its clock is measured again.
  if (next_round_ns_ - start_ns < kBetweenRoundsNs / 2) next_round_ns_ = 0;
  return true;
}

void WorkerCapture::Profile(v1::ProfileRequest request, int64_t start_ns) {
  if (!BeginStreaming(start_ns)) return;
  request.set_start_ns(start_ns + offset_ns_);
  planned_start_ns_ = request.start_ns();
  allowed_delay_ns_ = std::clamp(static_cast<int64_t>(request.opts().duration() * 1e9) / 10,
                                 kMinLateNs, kMaxLateNs);
  connection_->Profile(
      request, [this](const v1::ProfileResponse& response) { Take(response); },
      [this](const absl::Status& status) { TakeClose(status); });
}

void WorkerCapture::StartHeld(v1::ProfileRequest request, int64_t start_ns) {
  if (!BeginStreaming(start_ns)) return;
  v1::StartRequest start;
  request.set_start_ns(start_ns + offset_ns_);
  *start.mutable_profile() = std::move(request);
  start.mutable_pings()->set_clock_id(ClockId());
  for (const trace::Ping& ping : first_round_)
    trace::ToMessage(ping, *start.mutable_pings()->add_pings());
  connection_->Start(start, start_ns - MonotonicNs() + targets_.timeout_ns,
                     [this](const absl::StatusOr<v1::StartResponse>& reply) {
                       if (!reply.ok())
                         return End(ExplainFailure(reply.status(), address_, targets_));
                       replaced_ = reply->replaced();
                       TakeStart(reply->started());
                       End({WorkerStatus::kOk});
                     });
}

void WorkerCapture::Dump() {
  if (!BeginStreaming(MonotonicNs())) return;
  connection_->Dump([this](const v1::ProfileResponse& response) { Take(response); },
                    [this](const absl::Status& status) { TakeClose(status); });
}

void WorkerCapture::Snapshot(int64_t last_ns, bool needs_past) {
  if (!BeginStreaming(MonotonicNs())) return;
  needs_past_ = needs_past;
  connection_->Snapshot(
      last_ns, [this](const v1::ProfileResponse& response) { Take(response); },
      [this](const absl::Status& status) { TakeClose(status); });
}

void WorkerCapture::Stop() {
  if (!std::exchange(stopping_, true) && stage_ == Stage::kStreaming) SendStop();
}

// Whether it worked shows in the stream.
void WorkerCapture::SendStop() {
  if (capture_id_) connection_->Stop(*capture_id_, kStopTimeoutNs, [](const auto& /*stopped*/) {});
}

void WorkerCapture::Take(const v1::ProfileResponse& response) {
  if (stage_ != Stage::kStreaming) return;
  if (response.has_dropped()) {
    v1::WorkerRecord update;
    *update.mutable_dropped() = response.dropped();
    Write(update);
  }
  if (response.has_started() && !recorded() && trace::IsValidTime(response.started().start_ns())) {
    TakeStart(response.started());
  } else if (response.has_chunk() && recorded()) {
    writer_->WriteChunk(index_, response.chunk());
    if (const auto header = trace::ReadChunkHeader(response.chunk())) events_ += header->events;
    if (steps_ != nullptr) steps_->AddChunk(index_, response.chunk());
  } else if (response.has_threads() && recorded()) {
    TakeThreads(response.threads());
  } else if (response.has_ended() && recorded()) {
    TakeEnd(response.ended());
  }
  heard_ns_ = MonotonicNs();
}

void WorkerCapture::TakeStart(const v1::CaptureStarted& started) {
  v1::WorkerRecord update;
  update.set_start_ns(started.start_ns());
  *update.mutable_worker() = started.worker();
  *update.mutable_progress() = started.progress();
  *update.mutable_unavailable() = started.unavailable();
  *update.mutable_sources() = started.sources();
  if (started.has_flight()) *update.mutable_flight() = started.flight();
  if (needs_past_ && !started.flight().has_opts()) {
    v1::Unavailable& past = *update.add_unavailable();
    past.set_name("the past");
    past.set_reason("the flight recorder is off; start the job with PROFCTL_FLIGHT_RECORDER=1");
  }
  Write(update);
  if (started.capture_id() != 0) capture_id_ = started.capture_id();
  if (stopping_) SendStop();
  if (steps_ != nullptr) steps_->Start(index_, started.start_ns());
  if (started.has_earlier_pings() && writer_ != nullptr && !ClockId().empty() &&
      started.earlier_pings().clock_id() == ClockId()) {
    std::vector<trace::Ping> pings;
    for (const v1::Ping& ping : started.earlier_pings().pings())
      pings.push_back(trace::ToPing(ping));
    writer_->WritePings(index_, pings);
  }
}

// They are not kept here, since they are large and only the file needs them.
void WorkerCapture::TakeThreads(const v1::Threads& threads) {
  v1::WorkerRecord update;
  *update.mutable_threads() = threads.threads();
  writer_->WriteWorker(index_, update);
}

void WorkerCapture::TakeEnd(const v1::CaptureEnded& ended) {
  if (!trace::IsValidTime(ended.end_ns())) return;
  v1::WorkerRecord update;
  update.set_end_ns(ended.end_ns());
  *update.mutable_sources() = ended.sources();
  *update.mutable_worker()->mutable_groups() = ended.groups();
  Write(update);
  const std::string after = trace::FormatDuration(ended.end_ns() - record_.start_ns());
  if (ended.reason() == v1::CaptureEnded::REASON_SHUTDOWN) {
    SetStatus({WorkerStatus::kLost,
               absl::StrCat("the worker shut down ", after,
                            " into the capture; all that it recorded until then is in the file")});
  } else if (ended.reason() == v1::CaptureEnded::REASON_STOPPED && planned_start_ns_ &&
             !stopping_) {
    SetStatus({WorkerStatus::kLost,
               absl::StrCat("another client stopped the capture after ", after,
                            "; all that the worker recorded until then is in the file")});
  } else if (const int64_t delay_ns =
                 record_.start_ns() - planned_start_ns_.value_or(record_.start_ns());
             steps_ == nullptr && delay_ns > allowed_delay_ns_) {
    SetStatus({WorkerStatus::kTimeout,
               absl::StrCat("the worker started ", trace::FormatDuration(delay_ns),
                            " after the others were to, and missed that much; it may have been "
                            "stopped or overloaded")});
  } else {
    SetStatus({WorkerStatus::kOk});
  }
  stage_ = Stage::kLastRound;
  next_round_ns_ = 0;
  if (record_.has_flight() && ended.end_ns() - record_.start_ns() > 2 * kDriftBaseNs) {
    next_round_ns_ = first_round_.back().received_ns + kDriftBaseNs;
  }
  if (!can_ping_) End({WorkerStatus::kOk});
}

void WorkerCapture::TakeClose(const absl::Status& status) {
  if (stage_ != Stage::kStreaming) return;
  const bool broke = absl::IsUnavailable(status) || absl::IsCancelled(status) || status.ok();
  if (!recorded() && !broke) return End(ExplainFailure(status, address_, targets_));
  End({WorkerStatus::kLost,
       absl::StrCat(broke
                        ? "the connection was lost during the capture, so the worker has probably "
                          "exited or been killed"
                        : absl::StrCat("the worker failed during the capture: ",
                                       trace::ToValidUtf8(status.message().substr(0, 300))),
                    "; the file has what it had sent")});
}

void WorkerCapture::CheckSilence(int64_t now_ns, bool data_due) {
  const int64_t silence_ns = now_ns - heard_ns_;
  if (stage_ == Stage::kLastRound) {
    if (in_round() && silence_ns > kLastRoundSilenceNs + (2 * round_trip_ns_))
      End({WorkerStatus::kOk});
    return;
  }
  const bool owes =
      stage_ == Stage::kMeasuring ? in_round() : stage_ == Stage::kStreaming && data_due;
  if (!owes || silence_ns <= targets_.timeout_ns) return;
  if (!recorded()) return End(ExplainFailure(absl::DeadlineExceededError(""), address_, targets_));
  End({WorkerStatus::kTimeout,
       absl::StrCat("timed out: the worker went silent during the capture and stayed so for ",
                    trace::FormatDuration(silence_ns),
                    "; it may be stopped or cut off. The file has what it had sent")});
}

void WorkerCapture::KeepOnly(const CommonSteps::Window& window) {
  v1::WorkerRecord update;
  if (window.start_ns) update.set_start_ns(*window.start_ns);
  if (window.end_ns) update.set_end_ns(*window.end_ns);
  if (recorded()) Write(update);
}

}  // namespace profctl::client
