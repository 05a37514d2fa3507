#include "agent/dump/dump_contents.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "agent/worker/description.h"
#include "agent/worker/snapshot.h"
#include "base/version.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::agent {
namespace {

using trace::RecordType;

// A chunk's events ended no longer than this before it was sealed.
constexpr int64_t kChunkNs = 200'000'000;
constexpr int kRingTries = 200;

std::string ToFileName(std::string_view text) {
  std::string name(text.substr(0, 64));
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  return name;
}

std::string StemFor(const v1::Worker& worker) {
  return absl::StrCat(worker.has_rank() ? absl::StrCat("rank", worker.rank()) : "worker", "-",
                      ToFileName(worker.host()), "-pid", worker.pid());
}

void FillHeader(v1::FileHeader& header) {
  header.set_writer_version(kVersion);
  header.set_snapshot(true);
  header.mutable_opts()->set_use_step_profiler(true);
  header.mutable_opts()->set_use_kernel_profiler(true);
}

void Stamp(const Clock& clock, v1::FileHeader& header) {
  header.set_time_ns(clock.NowNs());
  header.set_wall_ns(clock.WallNs());
}

v1::WorkerRecord MakeWorkerRecord(const v1::Worker& worker) {
  v1::WorkerRecord record;
  record.set_address(absl::StrCat(worker.host(), " pid ", worker.pid()));
  *record.mutable_worker() = worker;
  record.set_alignment(v1::WorkerRecord::ALIGNMENT_WALL_CLOCK);
  return record;
}

// Within the capacity of `bytes`, this does not allocate.
std::string_view Serialize(const google::protobuf::MessageLite& message, std::string& bytes) {
  bytes.resize(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
}

}  // namespace

void WriteSnapshot(const Clock& clock, const FlightRecorder* flight, const CaughtSignal& caught,
                   DumpFile& file) {
  InterruptedThread interrupted;
  if (caught.context != nullptr) interrupted = {caught.tid, caught.context};
  Snapshot snapshot = TakeSnapshot(clock, flight, trace::kMaxTimeNs, interrupted);
  const v1::CaptureStarted& started = snapshot.started;
  v1::FileHeader header;
  FillHeader(header);
  Stamp(clock, header);
  v1::WorkerRecord record = MakeWorkerRecord(started.worker());
  record.set_start_ns(started.start_ns());
  record.set_end_ns(snapshot.ended.end_ns());
  *record.mutable_progress() = started.progress();
  *record.mutable_unavailable() = started.unavailable();
  *record.mutable_sources() = started.sources();
  *record.mutable_flight() = started.flight();
  record.mutable_flight()->set_signal(caught.number);
  DescribeDrops(snapshot.history.dropped, *record.mutable_dropped());

  std::string bytes;
  file.Begin(StemFor(started.worker()), header.wall_ns());
  file.Add(RecordType::kHeader, Serialize(header, bytes));
  file.Add(RecordType::kWorker, Serialize(record, bytes));
  for (const v1::Threads& threads : snapshot.threads) {
    record.Clear();
    *record.mutable_threads() = threads.threads();
    file.Add(RecordType::kWorker, Serialize(record, bytes));
  }
  while (snapshot.history.Next(bytes)) file.Add(RecordType::kChunk, bytes);
  record.Clear();
  record.set_status(v1::WorkerRecord::STATUS_OK);
  file.Add(RecordType::kWorker, Serialize(record, bytes));
  file.Finish();
}

BareDump::BareDump(const std::string& folder, const Clock& clock, const FlightRecorder* flight)
    : clock_(clock),
      flight_(flight),
      file_(folder),
      header_(std::make_unique<v1::FileHeader>()),
      ending_(std::make_unique<v1::WorkerRecord>()) {
  bytes_.reserve(DumpFile::kMaxRecordBytes);
  FillHeader(*header_);
  ending_->set_status(v1::WorkerRecord::STATUS_OK);
  v1::Flight& kept = *ending_->mutable_flight();
  if (flight != nullptr) *kept.mutable_opts() = header_->opts();
  v1::Unavailable& rest = *ending_->add_unavailable();
  rest.set_name("a whole dump");
  rest.set_reason(
      "the agent was stuck, as it is after a crash inside malloc, so there are no stacks, "
      "positions or counts of dropped events, and the last events may be missing");
  Refresh();
}

BareDump::~BareDump() = default;

void BareDump::Refresh() {
  v1::Worker worker;
  DescribeWorker(worker);
  if (writing_) return;
  const size_t next = 1 - current_;
  preambles_[next] = {StemFor(worker), MakeWorkerRecord(worker).SerializeAsString()};
  current_ = next;
}

void BareDump::Write(int signal) {
  writing_ = true;
  const WorkerPreamble& preamble = preambles_[current_];
  Stamp(clock_, *header_);
  file_.Begin(preamble.stem, header_->wall_ns());
  file_.Add(RecordType::kHeader, Serialize(*header_, bytes_));
  file_.Add(RecordType::kWorker, preamble.record);
  int64_t start_ns = header_->time_ns();
  uint64_t sequence = 0;
  const auto add = [&](const trace::Chunk& chunk) {
    trace::ChunkHeader header = chunk.header;
    header.sequence = ++sequence;
    start_ns = std::min(start_ns, header.time_ns - kChunkNs);
    ByteReader body(chunk.bytes);
    trace::ReadChunkHeader(body);
    bytes_.clear();
    trace::AppendChunkHeader(bytes_, header);
    file_.Add(RecordType::kChunk, bytes_.append(body.rest()));
  };
  for (int i = 0; flight_ != nullptr && i < kRingTries && !flight_->ring().TryVisit(add); ++i) {
    SleepOneMillisecond();
  }
  ending_->set_start_ns(start_ns);
  ending_->set_end_ns(header_->time_ns());
  ending_->mutable_flight()->set_whole_from_ns(start_ns);
  ending_->mutable_flight()->set_signal(signal);
  file_.Add(RecordType::kWorker, Serialize(*ending_, bytes_));
  file_.Finish();
  writing_ = false;
}

}  // namespace profctl::agent
