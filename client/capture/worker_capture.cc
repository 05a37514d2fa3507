#include "client/capture/worker_capture.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "base/text.h"
#include "client/capture/ping_pacer.h"
#include "client/capture/request.h"
#include "trace/chunk/chunk_format.h"
#include "trace/file/messages.h"

namespace profctl::client {
namespace {

using trace::WorkerStatus;

// The last round only tightens the clock's bound, so it is not worth a long wait.
constexpr int64_t kLastRoundSilenceNs = 150'000'000;
// A window that reaches far back from the first round needs the drift, from two rounds this far
// apart.
constexpr int64_t kDriftBaseNs = 500'000'000;
constexpr int64_t kStopTimeoutNs = 60'000'000'000;
// How long ago a dump or a snapshot may have begun.
constexpr int64_t kMaxAgeNs = int64_t{366} * 24 * 3600 * 1'000'000'000;
// An agent may seal chunks for this long after it has learnt of the end. Of the time between two,
// only so much counts, since its machine may have been paused.
constexpr int64_t kLastChunksNs = 3'000'000'000;
constexpr int64_t kMaxChunkGapNs = 1'000'000'000;
// Readers keep a snapshot's threads in memory, where each thread and open span takes room of its
// own.
constexpr size_t kMaxThreadBytes = 16 << 20;
constexpr size_t kThreadEntryBytes = 256;

absl::Status ProtocolError(std::string_view how) {
  return absl::DataLossError(absl::StrCat("the worker does not keep to the protocol: ", how));
}

}  // namespace

WorkerCapture::WorkerCapture(CaptureContext& context, uint32_t index, Contact contact,
                             PingPacer& pacer, SendLimit send_limit)
    : Participant(context, index),
      address_(contact.address),
      pacer_(pacer),
      send_limit_(send_limit),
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

void WorkerCapture::SetStatus(const Failure& failure) {
  if (record().status() != v1::WorkerRecord::STATUS_UNSPECIFIED) return;
  v1::WorkerRecord update;
  update.set_status(static_cast<v1::WorkerRecord::Status>(failure.status));
  update.set_message(failure.message);
  Write(update);
  if (context().steps != nullptr && failure.status != WorkerStatus::kOk)
    context().steps->Remove(index());
}

void WorkerCapture::End(const Failure& failure) {
  if (done()) return;
  SetStatus(failure);
  stage_ = Stage::kDone;
  connection_.reset();
  EndRound();
}

void WorkerCapture::CutOff(std::string_view cause) {
  End({WorkerStatus::kIncompatible,
       absl::StrCat(cause, ". It was cut off",
                    recorded() ? ", and the file has what came before" : "",
                    "; check that it runs a profctl agent of a matching version")});
}

bool WorkerCapture::WantsRound(int64_t now_ns) const {
  if (done() || stage_ == Stage::kReady || in_round() || !can_ping_) return false;
  const int64_t end_ns = context().window != nullptr ? context().window->end_ns()
                                                     : planned_end_ns_ - clock_.offset_ns();
  // Among many workers, a round just before the last one would only hold up chunks.
  const bool last_is_near = stage_ == Stage::kStreaming && planned_start_ns_ &&
                            next_round_ns_ != 0 && interval_ns_ > kMinRoundIntervalNs &&
                            end_ns - next_round_ns_ < interval_ns_ / 2;
  return now_ns >= next_round_ns_ && !last_is_near;
}

void WorkerCapture::StartRound(size_t pings, int64_t interval_ns) {
  // The user waits for the last rounds, and they only tighten the bound.
  round_pings_ = stage_ == Stage::kLastRound && pings == kMinRoundPings ? pings / 2 : pings;
  interval_ns_ = interval_ns;
  if (stage_ != Stage::kStreaming) heard_ns_ = MonotonicNs();
  SendPing();
}

void WorkerCapture::SendPing() {
  pinged_ns_ = MonotonicNs();
  connection_->Ping([this](std::optional<trace::Ping> ping) { TakePing(ping); });
}

void WorkerCapture::TakePing(std::optional<trace::Ping> ping) {
  can_ping_ = ping.has_value();
  if (ping) {
    if (!clock_.CouldShow(ping->worker_ns, ping->sent_ns)) {
      return CutOff(
          ProtocolError("its clock is out of range, or jumps by more than a minute").message());
    }
    if (stage_ != Stage::kStreaming) heard_ns_ = ping->received_ns;
    if (clock_.AddPing(*ping, round_pings_)) return SendPing();
  }
  if (stage_ == Stage::kLastRound) {
    // The connection stays open, since closing it now would slow the other workers' last rounds.
    stage_ = Stage::kDone;
  } else if (stage_ == Stage::kMeasuring && !can_ping_) {
    return End({WorkerStatus::kLost,
                "the connection closed before the capture began; check that the job is running"});
  }
  if (stage_ == Stage::kMeasuring) {
    clock_.Calibrate();
    stage_ = Stage::kReady;
  }
  EndRound();
}

void WorkerCapture::EndRound() {
  const std::vector<trace::Ping> pings = clock_.TakeRound();
  if (!pings.empty() && context().writer != nullptr) context().writer->WritePings(index(), pings);
  pinged_ns_.reset();
  next_round_ns_ = MonotonicNs() + interval_ns_;
  context().loop.Wake();
}

void WorkerCapture::Start(int64_t start_ns) {
  if (stage_ != Stage::kReady) return;
  switch (options().mode) {
    case Mode::kLive:
      return Profile(start_ns);
    case Mode::kStart:
      return StartHeld(start_ns);
    case Mode::kDump:
      return Dump();
    case Mode::kSnapshot:
      return Snapshot();
  }
}

void WorkerCapture::BeginStreaming(int64_t start_ns) {
  stage_ = Stage::kStreaming;
  heard_ns_ = start_ns;
  earliest_start_ns_ = start_ns - kMaxAgeNs;
  planned_end_ns_ = start_ns + clock_.offset_ns();
  // If it had to wait for a slower worker, its clock is measured again.
  if (next_round_ns_ - start_ns < interval_ns_ / 2) next_round_ns_ = 0;
}

void WorkerCapture::Profile(int64_t start_ns) {
  BeginStreaming(start_ns);
  v1::ProfileRequest request = MakeRequest(options());
  request.set_start_ns(start_ns + clock_.offset_ns());
  request.set_large_job(context().is_large_job);
  if (context().window != nullptr) {
    const auto longest_ns = static_cast<double>(context().window->latest_end_ns() - start_ns);
    request.mutable_opts()->set_duration(
        std::min<double>(longest_ns / 1e9, trace::kMaxDurationSeconds));
  }
  const auto duration_ns = static_cast<int64_t>(request.opts().duration() * 1e9);
  earliest_start_ns_ = start_ns;
  planned_start_ns_ = request.start_ns();
  planned_end_ns_ = request.start_ns() + duration_ns;
  connection_->Profile(
      request, [this](const v1::ProfileResponse& response) { Take(response); },
      [this](const absl::Status& status) { TakeClose(status); });
}

void WorkerCapture::StartHeld(int64_t start_ns) {
  BeginStreaming(start_ns);
  v1::ProfileRequest request = MakeRequest(options());
  v1::StartRequest start;
  request.set_start_ns(start_ns + clock_.offset_ns());
  *start.mutable_profile() = std::move(request);
  start.mutable_pings()->set_clock_id(LocalClockId());
  for (const trace::Ping& ping : clock_.first_round())
    trace::ToMessage(ping, *start.mutable_pings()->add_pings());
  connection_->Start(start, start_ns - MonotonicNs() + options().targets.timeout_ns,
                     [this](const absl::StatusOr<v1::StartResponse>& reply) {
                       if (!reply.ok())
                         return End(ExplainFailure(reply.status(), address_, options().targets));
                       replaced_ = reply->replaced();
                       const absl::Status taken = TakeStart(reply->started());
                       if (!taken.ok()) return CutOff(taken.message());
                       End({WorkerStatus::kOk});
                     });
}

void WorkerCapture::Dump() {
  BeginStreaming(MonotonicNs());
  connection_->Dump([this](const v1::ProfileResponse& response) { Take(response); },
                    [this](const absl::Status& status) { TakeClose(status); });
}

void WorkerCapture::Snapshot() {
  BeginStreaming(MonotonicNs());
  connection_->Snapshot(
      options().duration_ns, [this](const v1::ProfileResponse& response) { Take(response); },
      [this](const absl::Status& status) { TakeClose(status); });
}

void WorkerCapture::Shorten(int64_t end_ns) {
  if (stage_ != Stage::kStreaming || !capture_id_) return;
  connection_->Shorten(*capture_id_, end_ns + clock_.offset_ns(), kStopTimeoutNs);
}

void WorkerCapture::Stop(int64_t now_ns) {
  if (std::exchange(stopping_, true) || stage_ != Stage::kStreaming) return;
  if (planned_start_ns_) {
    planned_end_ns_ = std::min(planned_end_ns_, now_ns + clock_.offset_ns());
    send_limit_.Shorten(planned_end_ns_ - *planned_start_ns_);
  }
  SendStop();
}

// The reply is ignored, since the stream shows whether it worked.
void WorkerCapture::SendStop() {
  if (capture_id_) connection_->Stop(*capture_id_, kStopTimeoutNs, [](const auto& /*stopped*/) {});
}

void WorkerCapture::Take(const v1::ProfileResponse& response) {
  if (stage_ != Stage::kStreaming) {
    // An agent sends nothing after its end, and such messages would escape the send limit.
    End({WorkerStatus::kOk});
    return connection_.reset();
  }
  if (context().window != nullptr && !stopping_) {
    // It records for longer than the duration while the window waits for other workers.
    send_limit_.Lengthen(std::max(MonotonicNs(), context().window->end_ns()) - earliest_start_ns_);
  }
  const std::optional<uint64_t> unpacked =
      response.has_chunk() ? UnpackedBytes(response.chunk()) : 0;
  const size_t stored = response.ByteSizeLong();
  absl::Status status = unpacked
                            ? send_limit_.Count(stored, *unpacked)
                            : ProtocolError("a chunk is garbage, or unpacks to more than any may");
  if (status.ok()) status = context().disk->Take(index(), stored);
  if (status.ok()) status = TakeContent(response);
  if (absl::IsResourceExhausted(status)) {
    End({WorkerStatus::kLost,
         absl::StrCat(status.message(),
                      ". It was cut off, and the file has what came before; if it is "
                      "healthy, record less with --no-kernel")});
  } else if (!status.ok()) {
    CutOff(status.message());
  }
}

absl::Status WorkerCapture::TakeContent(const v1::ProfileResponse& response) {
  if (response.has_dropped()) {
    v1::WorkerRecord update;
    *update.mutable_dropped() = response.dropped();
    Write(update);
  }
  // A later version's content is passed over, and is no sign of life.
  if (response.content_case() == v1::ProfileResponse::CONTENT_NOT_SET) return absl::OkStatus();
  heard_ns_ = MonotonicNs();
  if (response.has_started()) {
    return recorded() ? ProtocolError("it started twice") : TakeStart(response.started());
  }
  if (!recorded()) return ProtocolError("it sent data before its start");
  if (response.has_chunk()) return TakeChunk(response.chunk());
  if (response.has_ended()) return TakeEnd(response.ended());
  if (!response.has_threads() || planned_start_ns_)
    return ProtocolError("it sent what was not asked for");
  TakeThreads(response.threads());
  return absl::OkStatus();
}

absl::Status WorkerCapture::TakeChunk(std::string_view chunk) {
  const std::optional<trace::ChunkHeader> header = trace::ReadChunkHeader(chunk);
  if (!header || !clock_.CouldShow(header->time_ns, MonotonicNs() - kMaxAgeNs)) {
    return ProtocolError("a chunk is garbage, or its time is far from the worker's clock");
  }
  if (header->time_ns > planned_end_ns_) {
    overrun_ns_ += std::clamp<int64_t>(header->time_ns - last_chunk_ns_, 0, kMaxChunkGapNs);
    if (overrun_ns_ > options().targets.timeout_ns + kLastChunksNs) {
      return ProtocolError("it went on recording after the capture had ended");
    }
  }
  last_chunk_ns_ = header->time_ns;
  if (context().steps != nullptr && !context().steps->AddChunk(index(), chunk))
    return ProtocolError("a chunk is garbage");
  context().writer->WriteChunk(index(), chunk);
  events_ += std::min<uint64_t>(header->events, trace::kMaxChunkBytes);
  return absl::OkStatus();
}

absl::Status WorkerCapture::TakeStart(const v1::CaptureStarted& started) {
  if (!clock_.CouldShow(started.start_ns(), earliest_start_ns_)) {
    return ProtocolError("its start is far from its own clock");
  }
  v1::WorkerRecord update;
  update.set_start_ns(started.start_ns());
  *update.mutable_worker() = started.worker();
  *update.mutable_progress() = started.progress();
  *update.mutable_unavailable() = started.unavailable();
  *update.mutable_sources() = started.sources();
  if (started.has_flight()) *update.mutable_flight() = started.flight();
  if (options().needs_past && !started.flight().has_opts()) {
    v1::Unavailable& past = *update.add_unavailable();
    past.set_name("the past");
    past.set_reason("the flight recorder is off; start the job with PROFCTL_FLIGHT_RECORDER=1");
  }
  Write(update);
  if (started.capture_id() != 0) capture_id_ = started.capture_id();
  if (stopping_) SendStop();
  if (context().window != nullptr) context().window->Join(started.start_ns() - clock_.offset_ns());
  if (context().steps != nullptr) context().steps->Start(index(), started.start_ns());
  if (started.has_earlier_pings() && context().writer != nullptr && !LocalClockId().empty() &&
      started.earlier_pings().clock_id() == LocalClockId()) {
    std::vector<trace::Ping> pings;
    for (const v1::Ping& ping : started.earlier_pings().pings()) {
      if (ping.sent_ns() >= earliest_start_ns_ && ping.received_ns() <= MonotonicNs() &&
          ping.sent_ns() <= ping.received_ns()) {
        pings.push_back(trace::ToPing(ping));
      }
    }
    context().writer->WritePings(index(), pings);
  }
  return absl::OkStatus();
}

// Threads bypass the record, since they are large and only the file needs them.
void WorkerCapture::TakeThreads(const v1::Threads& threads) {
  if (thread_bytes_ > kMaxThreadBytes) return;
  v1::WorkerRecord update;
  for (const v1::Thread& thread : threads.threads()) {
    thread_bytes_ += thread.ByteSizeLong() + (kThreadEntryBytes * (1 + thread.open_spans_size()));
    if (thread_bytes_ > kMaxThreadBytes) {
      v1::Unavailable& rest = *update.add_unavailable();
      rest.set_name("the rest of its threads");
      rest.set_reason(absl::StrCat("a snapshot keeps ", kMaxThreadBytes >> 20,
                                   " MiB of each worker's stacks and open spans"));
      break;
    }
    *update.add_threads() = thread;
  }
  context().writer->WriteWorker(index(), update);
}

absl::Status WorkerCapture::TakeEnd(const v1::CaptureEnded& ended) {
  if (!clock_.CouldShow(ended.end_ns(), earliest_start_ns_))
    return ProtocolError("its end is far from its own clock");
  v1::WorkerRecord update;
  update.set_end_ns(ended.end_ns());
  *update.mutable_sources() = ended.sources();
  *update.mutable_worker()->mutable_groups() = ended.groups();
  if (ended.has_summaries()) update.mutable_summaries()->set_steps(ended.summaries().steps());
  Write(update);
  SetStatus(StatusAt(ended));
  stage_ = Stage::kLastRound;
  next_round_ns_ = 0;
  if (record().has_flight() && ended.end_ns() - record().start_ns() > 2 * kDriftBaseNs) {
    next_round_ns_ = clock_.first_round().back().received_ns + kDriftBaseNs;
  }
  if (!can_ping_) End({WorkerStatus::kOk});
  return absl::OkStatus();
}

Failure WorkerCapture::StatusAt(const v1::CaptureEnded& ended) const {
  const CommonWindow* const window = context().window;
  const std::string after = FormatDuration(ended.end_ns() - record().start_ns());
  const bool reached_end =
      window != nullptr && ended.end_ns() - clock_.offset_ns() >= window->end_ns();
  if (ended.reason() == v1::CaptureEnded::REASON_SHUTDOWN && !reached_end) {
    return {WorkerStatus::kLost,
            absl::StrCat("the worker shut down ", after,
                         " into the capture; all that it recorded until then is in the file")};
  }
  // A stream that lags may show another client's stop only after this one's has been sent.
  const bool stopped_here =
      stopping_ && (window == nullptr || ended.end_ns() >= planned_end_ns_ - EndToleranceNs());
  if (ended.reason() == v1::CaptureEnded::REASON_STOPPED && planned_start_ns_ && !stopped_here &&
      !reached_end) {
    return {WorkerStatus::kLost,
            absl::StrCat("another client stopped the capture after ", after,
                         "; all that the worker recorded until then is in the file")};
  }
  if (window != nullptr) {
    const int64_t delay_ns = record().start_ns() - clock_.offset_ns() - window->start_ns();
    if (delay_ns > window->tolerance_ns()) {
      return {WorkerStatus::kTimeout,
              absl::StrCat("the worker started ", FormatDuration(delay_ns),
                           " after the others were to, and missed that much; it may have been "
                           "stopped or overloaded")};
    }
  }
  if (options().mode == Mode::kDump && ended.reason() == v1::CaptureEnded::REASON_DEADLINE) {
    return {WorkerStatus::kOk,
            "the recording ended at its time limit, and has nothing from after that; for more, "
            "give `profctl start` a longer --duration"};
  }
  return {WorkerStatus::kOk};
}

// The clock's offset is from before the capture, and may have drifted since.
int64_t WorkerCapture::EndToleranceNs() const {
  return context().window->tolerance_ns() +
         static_cast<int64_t>(trace::kDriftLimit * static_cast<double>(options().duration_ns));
}

void WorkerCapture::TakeClose(const absl::Status& status) {
  if (stage_ != Stage::kStreaming) return;
  if (absl::IsDataLoss(status)) {
    return CutOff(ProtocolError(ToValidUtf8(status.message().substr(0, 300))).message());
  }
  const bool broke = absl::IsUnavailable(status) || absl::IsCancelled(status) || status.ok();
  if (!recorded() && !broke) return End(ExplainFailure(status, address_, options().targets));
  End({WorkerStatus::kLost,
       absl::StrCat(broke
                        ? "the connection was lost during the capture, so the worker has probably "
                          "exited or been killed, or was cut off for over 30 s"
                        : absl::StrCat("the worker failed during the capture: ",
                                       ToValidUtf8(status.message().substr(0, 300))),
                    "; the file has what it had sent")});
}

void WorkerCapture::Advance(int64_t now_ns, bool data_due) {
  CheckSilence(now_ns, data_due);
  pacer_.Offer(*this, now_ns);
}

void WorkerCapture::CheckSilence(int64_t now_ns, bool data_due) {
  const int64_t silence_ns = now_ns - heard_ns_;
  if (stage_ == Stage::kLastRound) {
    if (in_round() && silence_ns > kLastRoundSilenceNs + (2 * round_trip_ns()))
      End({WorkerStatus::kOk});
    return;
  }
  const bool owes =
      stage_ == Stage::kMeasuring ? in_round() : stage_ == Stage::kStreaming && data_due;
  if (!owes || silence_ns <= options().targets.timeout_ns) return;
  if (!recorded())
    return End(ExplainFailure(absl::DeadlineExceededError(""), address_, options().targets));
  End({WorkerStatus::kTimeout,
       absl::StrCat("timed out: the worker went silent during the capture and stayed so for ",
                    FormatDuration(silence_ns),
                    "; it may be stopped or cut off. The file has what it had sent")});
}

std::string_view WorkerCapture::warning() const {
  return replaced_ ? "an earlier capture, which was never dumped, is gone" : "";
}

void WorkerCapture::KeepCommonWindow() {
  const int64_t end_ns = context().window->end_ns() + clock_.offset_ns();
  if (!record().has_end_ns() || record().end_ns() <= end_ns + EndToleranceNs()) return;
  v1::WorkerRecord update;
  update.set_end_ns(std::max(end_ns, record().start_ns()));
  Write(update);
}

void WorkerCapture::KeepCommonSteps() {
  const CommonSteps::Window window = context().steps->WindowOf(index());
  v1::WorkerRecord update;
  const auto fits = [this](int64_t ns) { return clock_.CouldShow(ns, earliest_start_ns_); };
  if (window.start_ns && fits(*window.start_ns)) update.set_start_ns(*window.start_ns);
  if (window.end_ns && fits(*window.end_ns)) update.set_end_ns(*window.end_ns);
  if (recorded()) Write(update);
}

}  // namespace profctl::client
