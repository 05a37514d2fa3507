#include "client/capture.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/common_steps.h"
#include "client/discovery.h"
#include "client/shared_folder.h"
#include "client/stock_server.h"
#include "client/worker_capture.h"
#include "trace/capture_writer.h"
#include "trace/messages.h"
#include "trace/system_clock.h"
#include "trace/version.h"

namespace profctl::client {
namespace {

using trace::MonotonicNs;

constexpr int64_t kTickNs = 2'000'000;
constexpr int64_t kReportNs = 100'000'000;
// A longer gap between ticks means that this process was held up, and not the workers.
constexpr int64_t kStallNs = 500'000'000;
// Rounds of pings that overlap slow each other down. They take turns, within this time for all.
constexpr int64_t kAllTurnsNs = 40'000'000;
// From sending the requests to the start: time for them to arrive and for buffers to be readied.
constexpr int64_t kLeadNs = 60'000'000;
constexpr int64_t kLeadPerWorkerNs = 200'000;
// A worker that is still sending this long after the end is not waited for.
constexpr int64_t kMaxDeliveryNs = 60'000'000'000;

absl::Status CheckOptions(const CaptureOptions& options) {
  const Sources& sources = options.sources;
  if (options.duration_ns <= 0 ||
      static_cast<double>(options.duration_ns) > trace::kMaxDurationSeconds * 1e9) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.mode == Mode::kSnapshot ? "--last" : "the duration",
                     " must be more than 0 and at most 24 hours"));
  }
  if (options.num_steps > 0 && !sources.step) {
    return absl::InvalidArgumentError("--num-steps needs steps, which --no-step switches off");
  }
  if (!sources.step && !sources.kernel && !sources.extended && !sources.gpu && !sources.sample) {
    return absl::InvalidArgumentError("--no-step and --no-kernel leave nothing to record");
  }
  if (std::error_code ignored;
      !options.shared_dir.empty() && !std::filesystem::is_directory(options.shared_dir, ignored)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--shared-dir: ", options.shared_dir, " is not a folder"));
  }
  return absl::OkStatus();
}

// The stock profiler servers among a capture's workers.
struct Stock {
  std::vector<Contact> contacts;
  std::unique_ptr<SharedFolder> folder;
};

// Takes them out of `contacts`, if this sort of capture can use them.
absl::StatusOr<Stock> TakeStock(const CaptureOptions& options, std::vector<Contact>& contacts) {
  Stock stock;
  if (options.mode != Mode::kLive) return stock;
  for (Contact& contact : std::exchange(contacts, {})) {
    (contact.stock ? stock.contacts : contacts).push_back(std::move(contact));
  }
  if (stock.contacts.empty()) return stock;
  if (options.num_steps > 0 && contacts.empty()) {
    return absl::InvalidArgumentError(
        "--num-steps needs a profctl agent among the workers, since a stock profiler server tells "
        "of its steps only at the end; use --duration");
  }
  absl::StatusOr<std::unique_ptr<SharedFolder>> folder = SharedFolder::Create(options.shared_dir);
  if (!folder.ok()) return folder.status();
  stock.folder = *std::move(folder);
  return stock;
}

v1::ProfileRequest MakeRequest(const CaptureOptions& options) {
  const Sources& sources = options.sources;
  v1::ProfileRequest request;
  request.set_encoding(v1::ProfileRequest::ENCODING_CHUNKS);
  request.set_all_available(sources.all);
  v1::TraceOpts& opts = *request.mutable_opts();
  opts.set_duration(static_cast<double>(options.duration_ns) / 1e9);
  opts.set_use_step_profiler(sources.step);
  opts.set_use_kernel_profiler(sources.kernel);
  opts.set_use_extended_profiler(sources.extended);
  opts.set_use_gpu_profiler(sources.gpu);
  opts.set_use_sample_profiler(sources.sample);
  v1::ProfilerConfig& config = *request.mutable_config();
  config.set_report_input_shapes(sources.shapes);
  config.set_profile_memory(sources.memory);
  config.set_sample_hz(sources.sample_hz);
  config.set_with_stack(sources.stack);
  config.set_with_flops(sources.flops);
  config.set_with_modules(sources.modules);
  return request;
}

class Coordinator {
 public:
  Coordinator(const CaptureOptions& options, const std::atomic<int>& interrupts, EventLoop& loop,
              trace::CaptureWriter* writer, std::vector<Contact> contacts, Stock stock)
      : options_(options),
        request_(MakeRequest(options)),
        interrupts_(interrupts),
        loop_(loop),
        writer_(writer),
        folder_(std::move(stock.folder)) {
    v1::FileHeader header;
    header.set_writer_version(trace::kVersion);
    header.set_time_ns(MonotonicNs());
    header.set_wall_ns(trace::WallNs());
    *header.mutable_opts() = request_.opts();
    *header.mutable_config() = request_.config();
    header.set_all_available(request_.all_available() || options.mode == Mode::kDump);
    header.set_snapshot(options.mode == Mode::kSnapshot);
    header.set_num_steps(options.num_steps);
    for (const trace::RankRange& wanted : WantedRanks(options.targets)) {
      v1::RankRange& range = *header.add_wanted_ranks();
      range.set_first(wanted.first);
      range.set_last(wanted.last);
    }
    if (writer != nullptr) writer->WriteHeader(header);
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
    for (Contact& contact : contacts) {
      workers_.emplace_back(workers_.size(), std::move(contact), options.targets, writer,
                            steps_ ? &*steps_ : nullptr);
    }
    for (Contact& contact : stock.contacts) {
      servers_.emplace_back(workers_.size() + servers_.size(), std::move(contact), options,
                            *folder_, *writer);
    }
  }

  CaptureResult Run(absl::FunctionRef<void(const CaptureProgress&)> report) {
    int64_t report_ns = 0;
    for (int64_t before_ns = MonotonicNs(); !Done();) {
      loop_.RunUntil(before_ns + kTickNs);
      const int64_t now_ns = MonotonicNs();
      if (now_ns - std::exchange(before_ns, now_ns) > kStallNs) Excuse(now_ns);
      Advance(now_ns);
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

  void Advance(int64_t now_ns) {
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
      for (WorkerCapture& worker : workers_) worker.Stop();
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
    for (WorkerCapture& worker : workers_) worker.CheckSilence(now_ns, steps_ || now_ns >= end_ns_);
    StartRounds(now_ns);
  }

  void Start() {
    int64_t round_trip_ns = 0;
    for (const WorkerCapture& worker : workers_)
      round_trip_ns = std::max(round_trip_ns, worker.round_trip_ns());
    const bool fetches = options_.mode == Mode::kDump || options_.mode == Mode::kSnapshot;
    const int64_t start_ns = MonotonicNs() + kLeadNs + round_trip_ns +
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

  void StartRounds(int64_t now_ns) {
    if (workers_.empty()) return;
    const int64_t turn_ns = kAllTurnsNs / static_cast<int64_t>(workers_.size());
    if (pinging_ == nullptr || !pinging_->in_round()) next_turn_ns_ = now_ns;
    for (WorkerCapture& worker : workers_) {
      if (now_ns < next_turn_ns_) return;
      if (!worker.WantsRound(now_ns)) continue;
      pinging_ = &worker;
      next_turn_ns_ = std::max(next_turn_ns_, now_ns - kTickNs) + turn_ns;
      worker.StartRound();
    }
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
  const std::unique_ptr<SharedFolder> folder_;
  std::deque<StockServer> servers_;  // In the file, they come after the workers.
  std::optional<int64_t> start_ns_;
  int64_t end_ns_ = trace::kMaxTimeNs;
  int64_t excused_ns_ = 0;
  bool interrupted_ = false;
  const WorkerCapture* pinging_ = nullptr;  // Whose turn began last.
  int64_t next_turn_ns_ = 0;
};

}  // namespace

CaptureResult Capture(const CaptureOptions& options, const std::atomic<int>& interrupts,
                      absl::FunctionRef<void(const CaptureProgress&)> report) {
  if (absl::Status checked = CheckOptions(options); !checked.ok()) return {checked};
  std::optional<trace::CaptureWriter> writer;
  if (options.mode != Mode::kStart) {
    absl::StatusOr<trace::CaptureWriter> created = trace::CaptureWriter::Create(options.path);
    if (!created.ok()) return {created.status()};
    writer.emplace(*std::move(created));
  }
  EventLoop loop;
  absl::StatusOr<std::vector<Contact>> contacts = Discover(loop, options.targets, interrupts);
  const absl::Status found = contacts.ok() ? CheckOneJob(*contacts) : contacts.status();
  absl::StatusOr<Stock> stock = found.ok() ? TakeStock(options, *contacts) : found;
  if (!stock.ok()) {
    if (writer) writer->Discard();
    return {stock.status()};
  }
  return Coordinator(options, interrupts, loop, writer ? &*writer : nullptr, *std::move(contacts),
                     *std::move(stock))
      .Run(report);
}

}  // namespace profctl::client
