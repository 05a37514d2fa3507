#include "client/capture/coordinator.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "client/capture/common_steps.h"
#include "client/capture/ping_pacer.h"
#include "client/capture/request.h"
#include "client/capture/send_limit.h"
#include "client/capture/stock_server.h"
#include "client/capture/worker_capture.h"
#include "trace/file/messages.h"

namespace profctl::client {
namespace {

constexpr int64_t kTickNs = 2'000'000;
// A look at every worker is rarer the more there are, so that its share of the time stays the same.
constexpr int64_t kSweepPerWorkerNs = 20'000;
constexpr int64_t kReportNs = 100'000'000;
// A longer gap between ticks means that this process was held up, and not the workers.
constexpr int64_t kStallNs = 500'000'000;
// From sending the requests to the start: time for them to arrive and for buffers to be readied.
constexpr int64_t kLeadNs = 60'000'000;
constexpr int64_t kLeadPerWorkerNs = 300'000;
// A worker that is further away than this starts late, instead of holding up the others.
constexpr int64_t kMaxRoundTripNs = 5'000'000'000;
// A worker that is still sending this long after the end is not waited for.
constexpr int64_t kMaxDeliveryNs = 60'000'000'000;
// A dump does not know how long its recording was. This allows for all that an agent can hold.
constexpr int64_t kDumpNs = 64'000'000'000;

class Coordinator {
 public:
  Coordinator(const CaptureOptions& options, const std::atomic<int>& interrupts, EventLoop& loop,
              trace::CaptureWriter* writer, Participants participants)
      : options_(options),
        request_(MakeRequest(options)),
        interrupts_(interrupts),
        loop_(loop),
        writer_(writer),
        pacer_(participants.agents.size()),
        folder_(std::move(participants.folder)) {
    std::vector<Contact>& contacts = participants.agents;
    if (writer != nullptr) writer->WriteHeader(MakeHeader(options));
    if (options.num_steps > 0) {
      steps_.emplace(contacts.size(), options.num_steps);
      const auto has_rank = [](const Contact& contact) {
        return contact.reply.worker().has_rank();
      };
      const bool has_ranks = std::ranges::any_of(contacts, has_rank);
      for (size_t i = 0; has_ranks && i < contacts.size(); ++i) {
        // Such as the script that spawned the ranks, which will never take a step.
        if (!has_rank(contacts[i]) && !contacts[i].reply.progress().has_step()) steps_->Remove(i);
      }
    }
    const SendLimit send_limit(options.mode == Mode::kDump ? kDumpNs : options.duration_ns,
                               writer != nullptr ? writer->working_path() : "");
    for (Contact& contact : contacts) {
      workers_.emplace_back(workers_.size(), std::move(contact), options.targets, loop, writer,
                            steps_ ? &*steps_ : nullptr, send_limit);
    }
    for (const Contact& contact : participants.stock_servers) {
      servers_.emplace_back(workers_.size() + servers_.size(), contact.address, options, loop,
                            *folder_, *writer);
    }
  }

  CaptureResult Run(absl::FunctionRef<void(const CaptureProgress&)> report) {
    const int64_t sweep_ns = std::min(kSweepPerWorkerNs * std::ssize(workers_), kReportNs);
    int64_t next_sweep_ns = 0;
    int64_t report_ns = 0;
    int64_t before_ns = MonotonicNs();
    for (bool done = false; !done;) {
      loop_.RunUntil(before_ns + kTickNs);
      const int64_t now_ns = MonotonicNs();
      if (now_ns - std::exchange(before_ns, now_ns) > kStallNs) Excuse(now_ns);
      if (now_ns >= next_sweep_ns) {
        Sweep(now_ns);
        done = Done();
        next_sweep_ns = now_ns + sweep_ns;
      }
      pacer_.Advance(now_ns);
      if (!start_ns_ || now_ns < report_ns) continue;
      report(Progress(now_ns - *start_ns_));
      report_ns = now_ns + kReportNs;
    }
    CaptureResult result{Finish()};
    for (const WorkerCapture& worker : workers_) {
      result.workers.push_back(trace::Describe(worker.record()));
      if (!worker.replaced()) continue;
      result.warnings.push_back(result.workers.back().ShortLabel() +
                                ": an earlier capture, which was never dumped, is gone");
    }
    for (const StockServer& server : servers_)
      result.workers.push_back(trace::Describe(server.record()));
    return result;
  }

 private:
  bool Done() const {
    return std::ranges::all_of(workers_, &WorkerCapture::done) &&
           std::ranges::all_of(servers_, &StockServer::done);
  }

  void Excuse(int64_t now_ns) {
    for (WorkerCapture& worker : workers_) worker.Excuse(now_ns);
    for (StockServer& server : servers_) server.Excuse(now_ns);
    excused_ns_ = now_ns;
  }

  void Sweep(int64_t now_ns) {
    if (writer_ != nullptr && !writer_->status().ok())
      return EndAll("the file could not be written");
    if (interrupts_ > (start_ns_ ? 1 : 0)) {
      interrupted_ = true;
      return EndAll("the capture was interrupted before this worker had delivered everything");
    }
    if (!start_ns_ && std::ranges::all_of(workers_, &WorkerCapture::ready) &&
        std::ranges::all_of(servers_, &StockServer::ready)) {
      Start();
    }
    if (now_ns < end_ns_ && start_ns_ && (interrupts_ > 0 || (steps_ && steps_->complete()))) {
      interrupted_ = interrupts_ > 0;
      end_ns_ = now_ns;
      for (WorkerCapture& worker : workers_) worker.Stop(now_ns);
      for (StockServer& server : servers_) server.Stop();
    }
    if (now_ns - std::max(end_ns_, excused_ns_) > kMaxDeliveryNs + options_.targets.timeout_ns) {
      const Failure late{trace::WorkerStatus::kLost,
                         "the worker was still sending a minute after the capture had ended"};
      for (WorkerCapture& worker : workers_) worker.End(late);
      for (StockServer& server : servers_) {
        if (!server.delivered()) server.End(late);
      }
    }
    // One conversion at a time, since each takes much memory.
    bool converting = std::ranges::any_of(servers_, &StockServer::converting);
    for (StockServer& server : servers_) {
      server.Advance(now_ns, !converting);
      converting = converting || server.converting();
    }
    for (WorkerCapture& worker : workers_) {
      worker.CheckSilence(now_ns, steps_ || now_ns >= end_ns_);
      pacer_.Offer(worker, now_ns);
    }
  }

  void Start() {
    int64_t round_trip_ns = 0;
    for (const WorkerCapture& worker : workers_)
      round_trip_ns = std::max(round_trip_ns, worker.round_trip_ns());
    const bool fetches = options_.mode == Mode::kDump || options_.mode == Mode::kSnapshot;
    const int64_t start_ns = MonotonicNs() + kLeadNs + std::min(round_trip_ns, kMaxRoundTripNs) +
                             (kLeadPerWorkerNs * static_cast<int64_t>(workers_.size()));
    start_ns_ = start_ns;
    end_ns_ = start_ns + (fetches ? 0 : options_.duration_ns);
    for (WorkerCapture& worker : workers_) {
      if (options_.mode == Mode::kLive) worker.Profile(request_, start_ns);
      if (options_.mode == Mode::kStart) worker.StartHeld(request_, start_ns);
      if (options_.mode == Mode::kDump) worker.Dump();
      if (options_.mode == Mode::kSnapshot)
        worker.Snapshot(options_.duration_ns, options_.needs_past);
    }
    for (StockServer& server : servers_) server.Profile(start_ns);
  }

  void EndAll(const char* cause) {
    for (WorkerCapture& worker : workers_) worker.End({trace::WorkerStatus::kLost, cause});
    for (StockServer& server : servers_) server.End({trace::WorkerStatus::kLost, cause});
  }

  CaptureProgress Progress(int64_t elapsed_ns) const {
    CaptureProgress progress{.elapsed_ns = std::clamp<int64_t>(elapsed_ns, 0, options_.duration_ns),
                             .workers = workers_.size() + servers_.size(),
                             .steps = steps_ ? steps_->count() : 0,
                             .bytes = writer_ != nullptr ? writer_->bytes_written() : 0};
    for (const WorkerCapture& worker : workers_) {
      progress.recording += worker.recorded() && !worker.done() ? 1 : 0;
      progress.events += worker.events();
    }
    for (const StockServer& server : servers_) {
      progress.recording += server.recording() ? 1 : 0;
      progress.events += server.events();
    }
    return progress;
  }

  absl::Status Finish() {
    if (writer_ == nullptr) return absl::OkStatus();
    if (std::ranges::none_of(workers_, &WorkerCapture::recorded) &&
        std::ranges::none_of(servers_, &StockServer::recorded)) {
      writer_->Discard();
      if (!writer_->status().ok()) return writer_->status();
      return interrupted_ ? absl::CancelledError("interrupted before anything was recorded")
                          : absl::UnavailableError("no worker could be captured");
    }
    v1::FileFooter footer;
    footer.set_interrupted(interrupted_);
    if (steps_) {
      footer.set_steps_kept(steps_->count());
      for (size_t i = 0; i < workers_.size(); ++i) workers_[i].KeepOnly(steps_->WindowOf(i));
      for (StockServer& server : servers_) server.KeepOnly(steps_->numbers());
    }
    absl::Status finished = writer_->Finish(footer);
    if (finished.ok()) return finished;
    return absl::DataLossError(absl::StrCat(finished.message(), "; what came before that is in ",
                                            writer_->working_path()));
  }

  const CaptureOptions& options_;
  const v1::ProfileRequest request_;
  const std::atomic<int>& interrupts_;
  EventLoop& loop_;
  trace::CaptureWriter* const writer_;  // Null for Mode::kStart.
  std::optional<CommonSteps> steps_;
  std::deque<WorkerCapture> workers_;
  PingPacer pacer_;
  const std::unique_ptr<SharedFolder> folder_;
  std::deque<StockServer> servers_;  // In the file, they come after the workers.
  std::optional<int64_t> start_ns_;
  int64_t end_ns_ = trace::kMaxTimeNs;
  int64_t excused_ns_ = 0;
  bool interrupted_ = false;
};

}  // namespace

CaptureResult Coordinate(const CaptureOptions& options, const std::atomic<int>& interrupts,
                         EventLoop& loop, trace::CaptureWriter* writer, Participants participants,
                         absl::FunctionRef<void(const CaptureProgress&)> report) {
  return Coordinator(options, interrupts, loop, writer, std::move(participants)).Run(report);
}

}  // namespace profctl::client
