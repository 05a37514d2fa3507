#include "client/capture/worker_capture.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "base/text.h"
#include "trace/chunk/chunk_format.h"
#include "trace/file/messages.h"

namespace profctl::client {
namespace {

using trace::WorkerStatus;

// A round ends after this long, once it has kMinRoundPings.
constexpr int64_t kRoundNs = 60'000'000;
// The last round only tightens the clock's bound, so it is not worth a long wait.
constexpr int64_t kLastRoundSilenceNs = 150'000'000;
// A window that reaches far back from the first round needs the drift, from two rounds this far
// apart.
constexpr int64_t kDriftBaseNs = 500'000'000;
// A worker is late if it misses a tenth of the window, within these bounds.
constexpr int64_t kMinLateNs = 150'000'000;
constexpr int64_t kMaxLateNs = 1'000'000'000;
constexpr int64_t kStopTimeoutNs = 60'000'000'000;
// A clock may jump, as when its machine is migrated. Times further off than this would stretch the
// timeline for every worker.
constexpr double kMaxJumpNs = 60e9;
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

absl::Status Broken(std::string_view how) {
  return absl::DataLossError(absl::StrCat("the worker does not keep to the protocol: ", how));
}

// As the chunk declares it, which a decoder holds it to. Nothing if no agent would send that chunk.
std::optional<uint64_t> UnpackedBytes(std::string_view chunk) {
  ByteReader reader(chunk);
  trace::ReadChunkHeader(reader);
  uint64_t bytes = 0;
  for (size_t column = 0; column < trace::kColumnCount; ++column) {
    const uint64_t size = reader.Varint();
    if (size > trace::kMaxChunkBytes - bytes || reader.Sized().size() > size) return std::nullopt;
    bytes += size;
  }
  return reader.ok() ? std::optional(bytes) : std::nullopt;
}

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
                             EventLoop& loop, trace::CaptureWriter* writer, CommonSteps* steps,
                             SendLimit send_limit)
    : index_(index),
      address_(contact.address),
      targets_(targets),
      loop_(loop),
      writer_(writer),
      steps_(steps),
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

void WorkerCapture::Write(const v1::WorkerRecord& update) {
  record_.MergeFrom(update);
  // Only the file needs them, and a group of all ranks from every worker grows as their square.
  if (update.worker().groups_size() > 0) {
    record_.mutable_worker()->mutable_groups()->DeleteSubrange(0, record_.worker().groups_size());
  }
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

void WorkerCapture::CutOff(std::string_view cause) {
  End({WorkerStatus::kIncompatible,
       absl::StrCat(cause, ". It was cut off",
                    recorded() ? ", and the file has what came before" : "",
                    "; check that it runs a profctl agent of a matching version")});
}

bool WorkerCapture::CouldShow(int64_t worker_ns, int64_t from_ns) const {
  if (!trace::IsValidTime(worker_ns)) return false;
  if (!first_ping_) return true;
  const auto shown = static_cast<double>(worker_ns - first_ping_->worker_ns);
  const auto least = static_cast<double>(from_ns - first_ping_->received_ns);
  const auto most = static_cast<double>(MonotonicNs() - first_ping_->sent_ns);
  const auto slack = [](double ns) { return kMaxJumpNs + (trace::kDriftLimit * std::abs(ns)); };
  return shown >= least - slack(least) && shown <= most + slack(most);
}

bool WorkerCapture::WantsRound(int64_t now_ns) const {
  if (done() || stage_ == Stage::kReady || in_round() || !can_ping_) return false;
  // Among many workers, a round just before the last one would only hold up chunks.
  const bool last_is_near = stage_ == Stage::kStreaming && planned_start_ns_ &&
                            next_round_ns_ != 0 && interval_ns_ > kMinRoundIntervalNs &&
                            planned_end_ns_ - offset_ns_ - next_round_ns_ < interval_ns_ / 2;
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
    if (!CouldShow(ping->worker_ns, ping->sent_ns)) {
      return CutOff(Broken("its clock is out of range, or jumps by more than a minute").message());
    }
    if (!first_ping_) first_ping_ = ping;
    if (stage_ != Stage::kStreaming) heard_ns_ = ping->received_ns;
    round_.push_back(*ping);
    const bool has_time = ping->received_ns - round_.front().received_ns < kRoundNs;
    if (round_.size() < (has_time ? round_pings_ : kMinRoundPings)) return SendPing();
  }
  if (stage_ == Stage::kLastRound) {
    // The connection stays open, since closing it now would slow the other workers' last rounds.
    stage_ = Stage::kDone;
  } else if (stage_ == Stage::kMeasuring && !can_ping_) {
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
  pinged_ns_.reset();
  next_round_ns_ = MonotonicNs() + interval_ns_;
  loop_.Wake();
}

bool WorkerCapture::BeginStreaming(int64_t start_ns) {
  if (stage_ != Stage::kReady) return false;
  stage_ = Stage::kStreaming;
  heard_ns_ = start_ns;
  earliest_start_ns_ = start_ns - kMaxAgeNs;
  planned_end_ns_ = start_ns + offset_ns_;
  // If it had to wait for a slower worker, its clock is measured again.
  if (next_round_ns_ - start_ns < interval_ns_ / 2) next_round_ns_ = 0;
  return true;
}

void WorkerCapture::Profile(v1::ProfileRequest request, int64_t start_ns) {
  if (!BeginStreaming(start_ns)) return;
  request.set_start_ns(start_ns + offset_ns_);
  const auto duration_ns = static_cast<int64_t>(request.opts().duration() * 1e9);
  earliest_start_ns_ = start_ns;
  planned_start_ns_ = request.start_ns();
  planned_end_ns_ = request.start_ns() + duration_ns;
  allowed_delay_ns_ = std::clamp(duration_ns / 10, kMinLateNs, kMaxLateNs);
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
                       const absl::Status taken = TakeStart(reply->started());
                       if (!taken.ok()) return CutOff(taken.message());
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

void WorkerCapture::Stop(int64_t now_ns) {
  if (std::exchange(stopping_, true) || stage_ != Stage::kStreaming) return;
  if (planned_start_ns_) {
    planned_end_ns_ = now_ns + offset_ns_;
    send_limit_.Shorten(planned_end_ns_ - *planned_start_ns_);
  }
  SendStop();
}

// Whether it worked shows in the stream.
void WorkerCapture::SendStop() {
  if (capture_id_) connection_->Stop(*capture_id_, kStopTimeoutNs, [](const auto& /*stopped*/) {});
}

void WorkerCapture::Take(const v1::ProfileResponse& response) {
  if (stage_ != Stage::kStreaming) {
    // No agent goes on after its end, and there would be no limit to it.
    End({WorkerStatus::kOk});
    return connection_.reset();
  }
  const std::optional<uint64_t> unpacked =
      response.has_chunk() ? UnpackedBytes(response.chunk()) : 0;
  absl::Status status = unpacked ? send_limit_.Spend(response.ByteSizeLong(), *unpacked)
                                 : Broken("a chunk is garbage, or unpacks to more than any may");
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
    return recorded() ? Broken("it started twice") : TakeStart(response.started());
  }
  if (!recorded()) return Broken("it sent data before its start");
  if (response.has_chunk()) return TakeChunk(response.chunk());
  if (response.has_ended()) return TakeEnd(response.ended());
  if (!response.has_threads() || planned_start_ns_) return Broken("it sent what was not asked for");
  TakeThreads(response.threads());
  return absl::OkStatus();
}

absl::Status WorkerCapture::TakeChunk(std::string_view chunk) {
  const std::optional<trace::ChunkHeader> header = trace::ReadChunkHeader(chunk);
  if (!header || !CouldShow(header->time_ns, MonotonicNs() - kMaxAgeNs)) {
    return Broken("a chunk is garbage, or its time is far from the worker's clock");
  }
  if (header->time_ns > planned_end_ns_) {
    overrun_ns_ += std::clamp<int64_t>(header->time_ns - last_chunk_ns_, 0, kMaxChunkGapNs);
    if (overrun_ns_ > targets_.timeout_ns + kLastChunksNs) {
      return Broken("it went on recording after the capture had ended");
    }
  }
  last_chunk_ns_ = header->time_ns;
  if (steps_ != nullptr && !steps_->AddChunk(index_, chunk)) return Broken("a chunk is garbage");
  writer_->WriteChunk(index_, chunk);
  events_ += std::min<uint64_t>(header->events, trace::kMaxChunkBytes);
  return absl::OkStatus();
}

absl::Status WorkerCapture::TakeStart(const v1::CaptureStarted& started) {
  if (!CouldShow(started.start_ns(), earliest_start_ns_)) {
    return Broken("its start is far from its own clock");
  }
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
    for (const v1::Ping& ping : started.earlier_pings().pings()) {
      if (ping.sent_ns() >= earliest_start_ns_ && ping.received_ns() <= MonotonicNs() &&
          ping.sent_ns() <= ping.received_ns()) {
        pings.push_back(trace::ToPing(ping));
      }
    }
    writer_->WritePings(index_, pings);
  }
  return absl::OkStatus();
}

// They are not kept here, since they are large and only the file needs them.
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
  writer_->WriteWorker(index_, update);
}

absl::Status WorkerCapture::TakeEnd(const v1::CaptureEnded& ended) {
  if (!CouldShow(ended.end_ns(), earliest_start_ns_))
    return Broken("its end is far from its own clock");
  v1::WorkerRecord update;
  update.set_end_ns(ended.end_ns());
  *update.mutable_sources() = ended.sources();
  *update.mutable_worker()->mutable_groups() = ended.groups();
  Write(update);
  const std::string after = FormatDuration(ended.end_ns() - record_.start_ns());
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
               absl::StrCat("the worker started ", FormatDuration(delay_ns),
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
  return absl::OkStatus();
}

void WorkerCapture::TakeClose(const absl::Status& status) {
  if (stage_ != Stage::kStreaming) return;
  if (absl::IsDataLoss(status)) {
    return CutOff(Broken(ToValidUtf8(status.message().substr(0, 300))).message());
  }
  const bool broke = absl::IsUnavailable(status) || absl::IsCancelled(status) || status.ok();
  if (!recorded() && !broke) return End(ExplainFailure(status, address_, targets_));
  End({WorkerStatus::kLost,
       absl::StrCat(broke
                        ? "the connection was lost during the capture, so the worker has probably "
                          "exited or been killed, or was cut off for over 30 s"
                        : absl::StrCat("the worker failed during the capture: ",
                                       ToValidUtf8(status.message().substr(0, 300))),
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
                    FormatDuration(silence_ns),
                    "; it may be stopped or cut off. The file has what it had sent")});
}

void WorkerCapture::KeepOnly(const CommonSteps::Window& window) {
  v1::WorkerRecord update;
  const auto fits = [this](int64_t ns) { return CouldShow(ns, earliest_start_ns_); };
  if (window.start_ns && fits(*window.start_ns)) update.set_start_ns(*window.start_ns);
  if (window.end_ns && fits(*window.end_ns)) update.set_end_ns(*window.end_ns);
  if (recorded()) Write(update);
}

}  // namespace profctl::client
