#include "client/capture/stock_server.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/system_clock.h"
#include "base/text.h"
#include "client/transport/stock_service.h"
#include "profctl/v1/tensorflow_profiler.pb.h"

namespace profctl::client {
namespace {

using trace::WorkerStatus;

// The coordinator gives up long before. This frees the server if the coordinator is cut off.
constexpr int64_t kGraceNs = 600'000'000'000;
constexpr int64_t kHealthCheckNs = 100'000'000;
// What two good wall clocks may differ by, and what a steered one gains in a long capture.
constexpr int64_t kClockSlackNs = 1'000'000;
constexpr size_t kChunksPerTurn = 16;
constexpr size_t kMaxQuotedBytes = 300;

// 1 has the job's own spans, 2 adds costly ops, and 3 adds cheap ones and every op's shapes.
uint32_t HostLevel(const Sources& sources) {
  if (sources.extended || sources.shapes || sources.all) return 3;
  return sources.kernel || sources.memory ? 2 : 1;
}

void ListUnavailable(const Sources& sources, uint32_t found, v1::WorkerRecord& record) {
  const auto add = [&](bool missing, const char* name, const char* reason) {
    if (!missing) return;
    v1::Unavailable& source = *record.add_unavailable();
    source.set_name(name);
    source.set_reason(reason);
  };
  const char* lacks =
      "a stock profiler server does not record this; call profctl.serve() in the job";
  const char* none = "the stock profiler server delivered none";
  add(sources.sample, "use_sample_profiler", lacks);
  add(sources.stack, "with_stack", lacks);
  add(sources.flops, "with_flops", lacks);
  add(sources.modules, "with_modules", lacks);
  add(sources.gpu && (found & trace::kGpuCategory) == 0, "use_gpu_profiler", none);
  add(sources.shapes && (found & trace::kShapesCategory) == 0, "report_input_shapes", none);
  add(sources.memory && (found & trace::kMemoryCategory) == 0, "profile_memory", none);
}

}  // namespace

StockServer::StockServer(CaptureContext& context, uint32_t index, rpc::Address address,
                         const SharedFolder& folder)
    : Participant(context, index),
      address_(std::move(address)),
      folder_(folder),
      connection_(
          ConnectToStockServer(context.loop, address_, options().targets, kMaxStockReplyBytes)),
      heard_ns_(MonotonicNs()) {
  v1::WorkerRecord first;
  first.set_address(address_.ToString());
  first.mutable_worker()->set_role(kStockRole);
  Write(first);
  connection_->Invoke(kStockProfile, MakeRequest(/*trial=*/true), options().targets.timeout_ns,
                      [this](absl::StatusOr<absl::Cord> reply) { TakeTrial(std::move(reply)); });
}

void StockServer::End(const Failure& failure) {
  if (done()) return;
  v1::WorkerRecord update;
  update.set_status(static_cast<v1::WorkerRecord::Status>(failure.status));
  update.set_message(ToValidUtf8(failure.message));
  Write(update);
  if (stage_ == Stage::kConverting) context().converting = false;
  stage_ = Stage::kDone;
  cancelled_ = true;
  connection_.reset();
}

std::string StockServer::FileName(bool trial) const {
  return absl::StrCat(trial ? "trial" : "worker", index());
}

// The request has no start time. A server whose wall clock is behind would sleep until then,
// ignoring Terminate and refusing other clients.
std::string StockServer::MakeRequest(bool trial) const {
  v1::TfProfileRequest request;
  request.set_repository_root(folder_.root());
  request.set_session_id(folder_.session());
  request.set_host_name(folder_.HostName(FileName(trial)));
  request.set_emit_xspace(true);
  v1::TfProfileOptions& opts = *request.mutable_opts();
  opts.set_version(1);
  if (!trial) {
    const Sources& sources = options().sources;
    opts.set_duration_ms((options().duration_ns + 999'999) / 1'000'000);
    opts.set_include_dataset_ops(true);
    opts.set_host_tracer_level(HostLevel(sources));
    opts.set_device_tracer_level(sources.gpu || sources.all ? 1 : 0);
    request.set_duration_ms(opts.duration_ms());
  }
  return request.SerializeAsString();
}

Failure StockServer::CannotDeliver(std::string_view evidence) const {
  constexpr std::string_view kCause =
      "this TensorFlow profiler server delivers only through a file";
  if (!folder_.exists()) {
    return {WorkerStatus::kIncompatible,
            absl::StrCat(kCause, "; name a folder that it and profctl both see with --shared-dir")};
  }
  return {
      WorkerStatus::kIncompatible,
      absl::StrCat(kCause, ", and ", folder_.root(), " is not shared with it or not writable (",
                   evidence, "); give --shared-dir a folder that has the same path on both hosts")};
}

Failure StockServer::Explain(const absl::Status& error) const {
  const std::string_view words = error.message().substr(0, kMaxQuotedBytes);
  // Every failure of the server's own is INTERNAL.
  if (absl::IsInternal(error) && absl::StrContainsIgnoreCase(words, "another profil")) {
    return {WorkerStatus::kBusy,
            "another profiler is recording this process; try again after that"};
  }
  if (stage_ == Stage::kTrying) {
    return absl::IsInternal(error) ? CannotDeliver(words)
                                   : ExplainFailure(error, address_, options().targets);
  }
  if (absl::IsResourceExhausted(error)) {
    return {WorkerStatus::kLost, absl::StrCat("its trace is over the limit of 1 GiB for a reply (",
                                              words, "); capture for a shorter time")};
  }
  const bool broke = absl::IsUnavailable(error) || absl::IsCancelled(error);
  return {WorkerStatus::kLost,
          absl::StrCat(broke ? "the connection was lost during the capture, so the worker has "
                               "probably exited or been killed"
                             : absl::StrCat("the server failed during the capture: ", words),
                       "; a stock profiler server delivers nothing before the end")};
}

void StockServer::TakeTrial(absl::StatusOr<absl::Cord> reply) {
  if (!reply.ok()) return End(Explain(reply.status()));
  std::error_code ignored;
  if (!FindXSpace(reply->Flatten()) &&
      !std::filesystem::exists(folder_.PathOf(FileName(/*trial=*/true)), ignored)) {
    return End(CannotDeliver("the file that it wrote is not to be seen here"));
  }
  stage_ = Stage::kReady;
}

void StockServer::Start(int64_t start_ns) {
  start_ns_ = start_ns;
  due_ns_ = start_ns + options().duration_ns;
}

void StockServer::Send() {
  stage_ = Stage::kRecording;
  sent_ns_ = MonotonicNs();
  sent_wall_ns_ = WallNs();
  connection_->Invoke(kStockProfile, MakeRequest(/*trial=*/false), options().duration_ns + kGraceNs,
                      [this](absl::StatusOr<absl::Cord> reply) {
                        if (!reply.ok()) return End(Explain(reply.status()));
                        received_ns_ = MonotonicNs();
                        reply_ = *std::move(reply);
                        stage_ = Stage::kDelivered;
                      });
}

// The reply to Terminate is ignored, since the reply to Profile shows whether it worked.
void StockServer::Stop(int64_t /*now_ns*/) {
  if (std::exchange(stopping_, true)) return;
  if (stage_ == Stage::kReady) Send();
  if (!recording()) return;
  due_ns_ = std::min(due_ns_, MonotonicNs());
  Terminate(*connection_, folder_.session(), kGraceNs, [](const absl::Status& /*status*/) {});
}

// Gathering a large trace takes a while, so a server is waited for as long as it passes health
// checks.
void StockServer::CheckSilence(int64_t now_ns) {
  const int64_t silence_ns = now_ns - std::max(heard_ns_, due_ns_);
  if (silence_ns > options().targets.timeout_ns) {
    return End(
        {WorkerStatus::kTimeout,
         absl::StrCat("timed out: the server stayed silent for ", FormatDuration(silence_ns),
                      " after the capture; it may be stopped or cut off. --timeout waits longer")});
  }
  if (silence_ns < std::min(kHealthCheckNs, options().targets.timeout_ns / 4) ||
      std::exchange(checking_health_, true)) {
    return;
  }
  CheckHealth(*connection_, kGraceNs, [this](const absl::Status& status) {
    if (!status.ok()) return;
    checking_health_ = false;
    heard_ns_ = MonotonicNs();
  });
}

void StockServer::Advance(int64_t now_ns, bool /*data_due*/) {
  if (stage_ == Stage::kReady && start_ns_ && now_ns >= *start_ns_) {
    Send();
  } else if (stage_ == Stage::kRecording) {
    CheckSilence(now_ns);
  } else if (stage_ == Stage::kDelivered && !context().converting) {
    Convert();
  } else if (stage_ == Stage::kConverting &&
             conversion_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    context().converting = false;
    TakeTrace(conversion_.get());
  } else if (stage_ == Stage::kWriting) {
    WriteChunks();
  }
}

void StockServer::Convert() {
  stage_ = Stage::kConverting;
  context().converting = true;
  connection_.reset();
  std::error_code ignored;
  conversion_ = std::async(
      std::launch::async, ReadStockTrace, std::exchange(reply_, {}),
      folder_.PathOf(FileName(/*trial=*/false)),
      std::filesystem::absolute(context().writer->working_path(), ignored).parent_path().string(),
      std::cref(cancelled_));
}

// The server recorded between the call and the reply. A wall clock that says otherwise is wrong.
std::string StockServer::PlaceClock() {
  const int64_t start_ns = trace_.worker.start_ns;
  const int64_t end_ns = trace_.worker.end_ns;
  const int64_t ahead_ns = start_ns - sent_wall_ns_;
  const int64_t spare_ns = std::max<int64_t>(received_ns_ - sent_ns_ - (end_ns - start_ns), 0);
  const bool fits = ahead_ns >= -kClockSlackNs && ahead_ns <= spare_ns + kClockSlackNs;
  const int64_t from_ns = sent_ns_ + (fits ? ahead_ns : 0);
  const int64_t to_ns = from_ns + (end_ns - start_ns);
  const trace::Ping pings[] = {{from_ns, from_ns, start_ns}, {to_ns, to_ns, end_ns}};
  context().writer->WritePings(index(), pings);
  if (fits) {
    return "its clock cannot be pinged, so its wall clock places it, with no bound on the error";
  }
  return absl::StrCat("its clock cannot be pinged, and its wall clock is about ",
                      FormatDuration(std::abs(ahead_ns)), ahead_ns > 0 ? " ahead" : " behind",
                      ", so it is placed by when it was asked to start");
}

void StockServer::TakeTrace(absl::StatusOr<StockTrace> trace) {
  if (!trace.ok()) {
    return End({WorkerStatus::kLost, absl::StrCat("its trace ", trace.status().message())});
  }
  trace_ = *std::move(trace);
  trace_.worker.role = kStockRole;
  trace_.notes.insert(trace_.notes.begin(), PlaceClock());
  v1::WorkerRecord update;
  trace_.worker.Describe(update);
  v1::Source& source = *update.add_sources();
  source.set_name("xspace");
  source.set_method("stock_server");
  source.set_note(absl::StrJoin(trace_.notes, "; "));
  ListUnavailable(options().sources, trace_.categories, update);
  for (const std::string& loss : trace_.losses) {
    v1::Unavailable& lost = *update.add_unavailable();
    lost.set_name("some of its trace");
    lost.set_reason(loss);
  }
  Write(update);
  stage_ = Stage::kWriting;
}

// Writes a few chunks at a time, so that the agents' streams go on.
void StockServer::WriteChunks() {
  const size_t end = std::min(chunks_written_ + kChunksPerTurn, trace_.chunks.size());
  for (; chunks_written_ < end; ++chunks_written_) {
    const std::string chunk = std::exchange(trace_.chunks[chunks_written_], {});
    if (const absl::Status room = context().disk->Take(index(), chunk.size()); !room.ok()) {
      return End({WorkerStatus::kLost,
                  absl::StrCat(room.message(), ". The file has the start of its trace")});
    }
    context().writer->WriteChunk(index(), chunk);
  }
  if (end == trace_.chunks.size()) End({WorkerStatus::kOk});
}

void StockServer::KeepCommonSteps() {
  const std::vector<int64_t> steps = context().steps->numbers();
  absl::flat_hash_set<int64_t> wanted(steps.begin(), steps.end());
  trace::ConvertedWorker window;
  for (const trace::ConvertedWorker::Step& step : trace_.worker.steps) {
    if (wanted.erase(step.number) > 0) window.Cover(step.start_ns, step.end_ns);
  }
  if (steps.empty() || !wanted.empty()) return;
  v1::WorkerRecord update;
  update.set_start_ns(window.start_ns);
  update.set_end_ns(window.end_ns);
  Write(update);
}

}  // namespace profctl::client
