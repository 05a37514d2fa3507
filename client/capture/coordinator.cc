#include "client/capture/coordinator.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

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
// The interval between sweeps grows with the number of workers, so that sweeping takes a constant
// share of the time.
constexpr int64_t kSweepPerWorkerNs = 20'000;
constexpr int64_t kReportNs = 100'000'000;
// A longer gap between ticks means that this process was paused, and not the workers.
constexpr int64_t kPauseNs = 500'000'000;
// From sending the requests to the start: time for them to arrive and for buffers to be readied.
constexpr int64_t kLeadNs = 55'000'000;
constexpr int64_t kLeadPerWorkerNs = 200'000;
// A worker that is further away than this starts late, instead of holding up the others.
constexpr int64_t kMaxRoundTripNs = 5'000'000'000;
// A worker that is still sending this long after the end is not waited for.
constexpr int64_t kMaxDeliveryNs = 60'000'000'000;
// From so many workers on, the model of their events may not fit in memory.
constexpr int64_t kLargeJob = 128;
// A dump does not know how long its recording was. This allows for all that an agent can hold.
constexpr int64_t kDumpNs = 64'000'000'000;

class Coordinator {
 public:
  Coordinator(const CaptureOptions& options, const std::atomic<int>& interrupts, EventLoop& loop,
              trace::CaptureWriter* writer, Endpoints endpoints)
      : options_(options),
        interrupts_(interrupts),
        writer_(writer),
        context_{options, loop, writer},
        agents_(std::ssize(endpoints.agents)),
        pacer_(endpoints.agents.size()),
        folder_(std::move(endpoints.folder)) {
    std::vector<Contact>& contacts = endpoints.agents;
    if (writer != nullptr) {
      context_.disk = &disk_.emplace(writer->working_path(), options.earlier_bytes,
                                     contacts.size() + endpoints.stock_servers.size());
      writer->WriteHeader(MakeHeader(options));
    }
    // Counting steps needs their chunks at once.
    context_.is_large_job = agents_ >= kLargeJob && options.num_steps == 0;
    if (options.num_steps > 0) {
      context_.steps = &steps_.emplace(contacts.size(), options.num_steps, options.skip_steps);
      const auto has_rank = [](const Contact& contact) {
        return contact.reply.worker().has_rank();
      };
      const bool has_ranks = std::ranges::any_of(contacts, has_rank);
      for (size_t i = 0; has_ranks && i < contacts.size(); ++i) {
        // A process with no rank and no step, such as the launcher, will never take a step.
        if (!has_rank(contacts[i]) && !contacts[i].reply.progress().has_step()) steps_->Remove(i);
      }
    }
    const SendLimit send_limit(options.mode == Mode::kDump ? kDumpNs : options.duration_ns);
    for (Contact& contact : contacts) {
      participants_.push_back(std::make_unique<WorkerCapture>(
          context_, participants_.size(), std::move(contact), pacer_, send_limit));
    }
    for (const Contact& contact : endpoints.stock_servers) {
      participants_.push_back(
          std::make_unique<StockServer>(context_, participants_.size(), contact.address, *folder_));
    }
  }

  CaptureResult Run(absl::FunctionRef<void(const CaptureProgress&)> report) {
    const int64_t sweep_ns = std::min(kSweepPerWorkerNs * agents_, kReportNs);
    int64_t next_sweep_ns = 0;
    int64_t report_ns = 0;
    int64_t before_ns = MonotonicNs();
    for (bool done = false; !done;) {
      context_.loop.RunUntil(before_ns + kTickNs);
      const int64_t now_ns = MonotonicNs();
      if (now_ns - std::exchange(before_ns, now_ns) > kPauseNs) ResetSilence(now_ns);
      if (now_ns >= next_sweep_ns) {
        Sweep(now_ns);
        done = std::ranges::all_of(participants_, &Participant::done);
        next_sweep_ns = now_ns + sweep_ns;
      }
      pacer_.Advance(now_ns);
      if (!start_ns_ || now_ns < report_ns) continue;
      report(Progress(now_ns - (window_ ? window_->start_ns() : *start_ns_)));
      report_ns = now_ns + kReportNs;
    }
    CaptureResult result{Finish()};
    for (const auto& each : participants_) {
      result.workers.push_back(trace::Describe(each->record()));
      if (each->warning().empty()) continue;
      result.warnings.push_back(
          absl::StrCat(result.workers.back().ShortLabel(), ": ", each->warning()));
    }
    return result;
  }

 private:
  // This process was paused or starved, as it is when it shares a busy host with its workers.
  void ResetSilence(int64_t now_ns) {
    for (const auto& each : participants_) each->ResetSilence(now_ns);
    if (window_) window_->RenewPatience(now_ns);
    resumed_ns_ = now_ns;
  }

  void Sweep(int64_t now_ns) {
    if (writer_ != nullptr && !writer_->status().ok())
      return EndAll("the file could not be written");
    if (interrupts_ > (start_ns_ ? 1 : 0)) {
      interrupted_ = true;
      return EndAll("the capture was interrupted before this worker had delivered everything");
    }
    if (!start_ns_ && std::ranges::all_of(participants_, &Participant::ready)) Start();
    if (start_ns_) FollowStarts(now_ns);
    if (window_ && !window_->closed()) FollowWindow(now_ns);
    if (now_ns < end_ns_ && start_ns_ && (interrupts_ > 0 || (steps_ && steps_->complete()))) {
      interrupted_ = interrupts_ > 0;
      end_ns_ = now_ns;
      if (window_) window_->Close();
      for (const auto& each : participants_) each->Stop(now_ns);
    }
    if (now_ns - std::max(end_ns_, resumed_ns_) > kMaxDeliveryNs + options_.targets.timeout_ns) {
      const Failure late{trace::WorkerStatus::kLost,
                         "the worker was still sending a minute after the capture had ended"};
      for (const auto& each : participants_) {
        if (!each->delivered()) each->End(late);
      }
    }
    for (const auto& each : participants_) each->Advance(now_ns, steps_ || now_ns >= end_ns_);
  }

  // The workers of a busy host start one after another. While they keep starting, one that is
  // silent is waiting for its turn.
  void FollowStarts(int64_t now_ns) {
    if (now_ns > *start_ns_ + CommonWindow::kMaxDelayNs) return;
    const auto agents = std::span(participants_).first(agents_);
    const int64_t started = std::ranges::count_if(agents, &Participant::recorded);
    if (std::exchange(started_, started) == started) return;
    for (const auto& agent : agents) agent->ResetSilence(now_ns);
    if (window_) window_->RenewPatience(now_ns);
  }

  // Stops the agents once all have recorded for the duration. A stock server ends by itself.
  void FollowWindow(int64_t now_ns) {
    end_ns_ = window_->end_ns();
    const auto agents = std::span(participants_).first(agents_);
    const auto is_starting = [](const auto& agent) { return !agent->recorded() && !agent->done(); };
    const bool awaits_start = std::ranges::any_of(agents, is_starting);
    if (now_ns < end_ns_) {
      if (awaits_start || std::exchange(shortened_, true)) return;
      for (const auto& agent : agents) agent->Shorten(end_ns_);
      return;
    }
    if (awaits_start && interrupts_ == 0 && window_->CanWait(now_ns)) return;
    window_->Close();
    for (const auto& agent : agents) agent->Stop(now_ns);
  }

  void Start() {
    int64_t round_trip_ns = 0;
    for (const auto& each : participants_) {
      round_trip_ns = std::max(round_trip_ns, each->round_trip_ns());
    }
    const bool fetches = options_.mode == Mode::kDump || options_.mode == Mode::kSnapshot;
    const int64_t start_ns = MonotonicNs() + kLeadNs + std::min(round_trip_ns, kMaxRoundTripNs) +
                             (kLeadPerWorkerNs * agents_);
    start_ns_ = start_ns;
    end_ns_ = start_ns + (fetches ? 0 : options_.duration_ns);
    if (options_.mode == Mode::kLive && !steps_) {
      context_.window = &window_.emplace(start_ns, options_.duration_ns, agents_);
    }
    for (const auto& each : participants_) each->Start(start_ns);
  }

  void EndAll(const char* cause) {
    for (const auto& each : participants_) each->End({trace::WorkerStatus::kLost, cause});
  }

  CaptureProgress Progress(int64_t elapsed_ns) const {
    CaptureProgress progress{.elapsed_ns = std::clamp<int64_t>(elapsed_ns, 0, options_.duration_ns),
                             .workers = participants_.size(),
                             .steps = steps_ ? steps_->count() : 0,
                             .bytes = writer_ != nullptr ? writer_->bytes_written() : 0};
    for (const auto& each : participants_) {
      progress.recording += each->recording() ? 1 : 0;
      progress.events += each->events();
    }
    return progress;
  }

  absl::Status Finish() {
    if (writer_ == nullptr) return absl::OkStatus();
    if (std::ranges::none_of(participants_, &Participant::recorded)) {
      writer_->Discard();
      if (!writer_->status().ok()) return writer_->status();
      return interrupted_ ? absl::CancelledError("interrupted before anything was recorded")
                          : absl::UnavailableError("no worker could be captured");
    }
    v1::FileFooter footer;
    footer.set_interrupted(interrupted_);
    if (steps_) {
      footer.set_steps_kept(steps_->count());
      for (const auto& each : participants_) each->KeepCommonSteps();
    } else if (window_) {
      for (const auto& each : participants_) each->KeepCommonWindow();
    }
    absl::Status finished = writer_->Finish(footer);
    if (finished.ok()) return finished;
    return absl::DataLossError(absl::StrCat(finished.message(), "; what came before that is in ",
                                            writer_->working_path()));
  }

  const CaptureOptions& options_;
  const std::atomic<int>& interrupts_;
  trace::CaptureWriter* const writer_;  // Null for Mode::kStart.
  CaptureContext context_;
  std::optional<DiskBudget> disk_;
  std::optional<CommonWindow> window_;
  bool shortened_ = false;  // The agents have been told the window's end.
  std::optional<CommonSteps> steps_;
  const int64_t agents_;  // How many participants are agents. They come first, as in the file.
  PingPacer pacer_;
  const std::unique_ptr<SharedFolder> folder_;
  std::vector<std::unique_ptr<Participant>> participants_;
  std::optional<int64_t> start_ns_;
  int64_t end_ns_ = trace::kMaxTimeNs;
  int64_t started_ = 0;  // How many agents had started at the last sweep.
  int64_t resumed_ns_ = 0;
  bool interrupted_ = false;
};

}  // namespace

CaptureResult Coordinate(const CaptureOptions& options, const std::atomic<int>& interrupts,
                         EventLoop& loop, trace::CaptureWriter* writer, Endpoints endpoints,
                         absl::FunctionRef<void(const CaptureProgress&)> report) {
  return Coordinator(options, interrupts, loop, writer, std::move(endpoints)).Run(report);
}

}  // namespace profctl::client
