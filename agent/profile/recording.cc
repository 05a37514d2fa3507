#include "agent/profile/recording.h"

#include <algorithm>
#include <utility>

#include "agent/profile/config.h"
#include "agent/profile/process.h"
#include "agent/worker/description.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "trace/file/messages.h"

namespace profctl::profile {
namespace {

// This margin is larger than the error of turning ticks into time.
constexpr int64_t kEdgeNs = 5'000;
// How long a turn of Advance may keep the controls waiting.
constexpr int64_t kTurnNs = 20'000'000;
// This much is written whether or not a dump is due.
constexpr size_t kMaxUnwrittenBytes = 1 << 20;

constexpr char kUnfinished[] =
    "the profile was not finished: the process is still running, could not write, or ended without "
    "running its exit handlers. What came after the last write is missing";

bool WritesCapture(const v1::ProfileConfig& config) { return config.filename().ends_with(".pctl"); }

// Wall samples serve the verdict, which only a capture file gets.
uint32_t RecordedCategories(const v1::ProfileConfig& config) {
  const uint32_t categories = CategoriesOf(config);
  const bool is_judged = WritesCapture(config) && (categories & trace::kStepCategory) != 0;
  return categories | (is_judged ? trace::kWallSampleCategory : 0);
}

v1::FileHeader MakeHeader(const agent::Clock& clock, const agent::ConsumerOptions& options) {
  const auto has = [&options](uint32_t category) { return (options.categories & category) != 0; };
  v1::FileHeader header;
  header.set_writer_version(kVersion);
  header.set_time_ns(clock.NowNs());
  header.set_wall_ns(clock.WallNs());
  v1::TraceOpts& opts = *header.mutable_opts();
  opts.set_use_step_profiler(has(trace::kStepCategory));
  opts.set_use_kernel_profiler(has(trace::kKernelCategory));
  opts.set_use_extended_profiler(has(trace::kExtendedCategory));
  opts.set_use_sample_profiler(has(trace::kSampleCategory));
  opts.set_use_gpu_profiler(has(trace::kGpuCategory));
  v1::ProfilerConfig& config = *header.mutable_config();
  config.set_profile_memory(has(trace::kMemoryCategory));
  config.set_report_input_shapes(has(trace::kShapesCategory));
  config.set_with_stack(has(trace::kStackCategory));
  config.set_with_flops(has(trace::kFlopsCategory));
  config.set_with_modules(has(trace::kModulesCategory));
  config.set_sample_hz(options.sample_hz);
  return header;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Recording>> Recording::Create(agent::Recorder& recorder,
                                                             const v1::ProfileConfig& config,
                                                             const std::string& path,
                                                             Totals* totals) {
  std::unique_ptr<Recording> made(new Recording(recorder, config, totals));
  const v1::FileHeader header = MakeHeader(recorder.clock(), made->options_);
  made->taken_ns_ = made->written_ns_ = header.time_ns();
  made->worker_.set_start_ns(header.time_ns());
  DescribeProgress(recorder.clock(), made->worker_);
  const v1::WorkerRecord& worker = made->Describe(/*complete=*/false);
  const std::string start = made->format_->Start(header, worker);
  ASSIGN_OR_RETURN(GrowingFile file,
                   GrowingFile::Create(path, start, made->format_->Ending(worker)));
  made->file_.emplace(std::move(file));
  return made;
}

Recording::Recording(agent::Recorder& recorder, const v1::ProfileConfig& config, Totals* totals)
    : recorder_(recorder),
      options_{.categories = RecordedCategories(config),
               .duration_ns = trace::kMaxTimeNs / 2,
               .sample_hz = config.sample_hz()},
      period_ns_(config.continuous_dump()
                     ? std::optional(static_cast<int64_t>(config.dump_period() * 1e9))
                     : std::nullopt),
      totals_(totals),
      format_(WritesCapture(config) ? MakeCaptureFormat() : MakeChromeFormat()),
      filter_(options_.categories) {}

// A time that is after all that the caller has recorded, and before all that it will.
int64_t Recording::MarkEdge() const {
  const int64_t edge_ns = NowNs() + kEdgeNs;
  while (NowNs() < edge_ns + kEdgeNs) {
  }
  return edge_ns;
}

void Recording::Run() {
  if (running()) return SetPaused(false);
  if (std::exchange(could_not_start_, false)) status_ = absl::OkStatus();
  if (!status_.ok()) return;
  const int64_t called_ns = MarkEdge();
  absl::StatusOr<std::shared_ptr<agent::Consumer>> consumer = recorder_.Subscribe(options_);
  could_not_start_ = !consumer.ok();
  if (could_not_start_) return Fail(consumer.status());
  consumer_ = *std::move(consumer);
  options_.continues = true;
  while (!consumer_->WaitForStart(kTurnNs)) {
  }
  NoteSources();
  // An earlier dump may have said that the file is complete.
  Write(/*complete=*/false);
  paused_ = false;
  filter_.Restart();
  // Resuming from the time of the call keeps the sources' first readings.
  filter_.Resume(called_ns);
}

void Recording::NoteSources() {
  worker_.clear_sources();
  worker_.clear_unavailable();
  for (const agent::SourceReport& report : consumer_->sources()) {
    const trace::SourceInfo& info = report.info;
    if (info.method.empty() && report.field != nullptr) {
      v1::Unavailable& unavailable = *worker_.add_unavailable();
      unavailable.set_name(report.field);
      unavailable.set_reason(ToValidUtf8(info.note));
      continue;
    }
    agent::DescribeSource(info, *worker_.add_sources());
  }
}

void Recording::Stop() {
  if (!running()) return;
  const std::shared_ptr<agent::Consumer> consumer = consumer_;
  consumer->Stop();
  recorder_.Flush();
  if (const auto end = consumer->end()) filter_.Pause(end->time_ns);
  while (const std::shared_ptr<const trace::Chunk> chunk = consumer->Next()) Take(*chunk);
  if (!running()) return;
  dropped_ = dropped_ + consumer->dropped();
  NoteSources();
  consumer_.reset();
  // No later run will see these spans end.
  while (decoder_.Finish(decoded_)) Add(filter_.Cut(decoded_.batch));
  if (const auto end = consumer->end(); !end || end->ending == agent::Consumer::Ending::kFailed) {
    Write(/*complete=*/false);
    FailForMemory();
  }
}

void Recording::SetPaused(bool paused) {
  if (!running() || std::exchange(paused_, paused) == paused) return;
  if (paused) filter_.Pause(MarkEdge());
  consumer_->SetPaused(paused);
  recorder_.Flush();
  if (!paused) filter_.Resume(MarkEdge());
}

bool Recording::Advance() {
  for (const int64_t until_ns = NowNs() + kTurnNs; running();) {
    const std::shared_ptr<const trace::Chunk> chunk = consumer_->TryNext();
    if (chunk == nullptr) break;
    Take(*chunk);
    if (NowNs() > until_ns) return true;
  }
  if (period_ns_ && !unwritten_.empty() && NowNs() - written_ns_ >= *period_ns_) {
    Write(/*complete=*/false);
  }
  return false;
}

void Recording::CatchUp() {
  if (!running()) return;
  recorder_.Flush();
  for (const int64_t until_ns = NowNs(); running() && taken_ns_ <= until_ns;) {
    const std::shared_ptr<const trace::Chunk> chunk = consumer_->TryNext();
    if (chunk == nullptr) break;
    Take(*chunk);
  }
}

void Recording::Dump() {
  CatchUp();
  Write(/*complete=*/true);
}

void Recording::Fail(const absl::Status& error) {
  status_.Update(error);
  if (!running()) return;
  dropped_ = dropped_ + consumer_->dropped();
  std::exchange(consumer_, nullptr)->Abandon();
}

std::vector<std::string> Recording::ListLosses() {
  std::vector<std::string> losses =
      trace::ListLosses({.workers = {trace::Describe(Describe(/*complete=*/true))}});
  if (!status_.ok()) losses.emplace_back(status_.message());
  return losses;
}

void Recording::Take(const trace::Chunk& chunk) {
  if (!status_.ok()) return;
  const absl::StatusOr<trace::Chunk> own = filter_.Repack(chunk);
  const absl::Status decoded = own.ok() ? decoder_.Decode(own->bytes, decoded_) : own.status();
  if (!decoded.ok()) return Fail(decoded);
  taken_ns_ = chunk.header.time_ns;
  Add(*own);
}

// `decoded_` holds the chunk's events.
void Recording::Add(const trace::Chunk& chunk) {
  if (totals_ != nullptr) totals_->Add(decoded_.batch);
  format_->Add(chunk.bytes, decoded_.batch, unwritten_);
  if (unwritten_.size() >= kMaxUnwrittenBytes) Write(/*complete=*/false);
}

const v1::WorkerRecord& Recording::Describe(bool complete) {
  DescribeProcess(worker_);
  worker_.set_status(complete ? v1::WorkerRecord::STATUS_OK : v1::WorkerRecord::STATUS_LOST);
  worker_.set_message(complete ? "" : kUnfinished);
  worker_.set_end_ns(taken_ns_ + kEdgeNs);
  const trace::Dropped dropped = running() ? dropped_ + consumer_->dropped() : dropped_;
  agent::DescribeDrops(dropped, *worker_.mutable_dropped());
  return worker_;
}

void Recording::Write(bool complete) {
  if (status_.ok()) {
    const absl::Status written = file_->Append(unwritten_, format_->Ending(Describe(complete)));
    if (!written.ok()) {
      Fail(written);
      file_.reset();  // A file that was removed takes up its space until it is closed.
    }
  }
  unwritten_.clear();
  written_ns_ = NowNs();
}

}  // namespace profctl::profile
