#include "trace/file/capture_reader.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/file/messages.h"
#include "trace/file/worker_merge.h"
#include "trace/model/jobs.h"
#include "trace/model/limits.h"

namespace profctl::trace {
namespace {

// Workers that one coordinator asked at once are never so far apart.
constexpr int64_t kMaxApartNs = int64_t{366} * 24 * 3600 * 1'000'000'000;

constexpr std::string_view kNextStep = "; check that it runs profctl's own agent, and is healthy";

void AddLoss(WorkerInfo& worker, std::string_view what, std::string_view why) {
  if (std::ranges::count(worker.unavailable, what, &Unavailable::name) > 0) return;
  worker.unavailable.push_back({std::string(what), absl::StrCat(why, kNextStep)});
}

void LeaveOut(WorkerInfo& worker) {
  worker.recorded = false;
  worker.start_ns = worker.end_ns = worker.whole_from_ns = 0;
  AddLoss(worker, "its recording", "its times are impossible, or years from the capture's");
}

// What it takes to write out the long names of a batch, which every event may repeat.
uint64_t WeightOfLongNames(const EventBatch& batch) {
  if (std::ranges::all_of(batch.names,
                          [](const Name& it) { return it.text.size() <= kOpWeight; }) &&
      std::ranges::all_of(batch.tracks,
                          [](const Track& it) { return it.name.size() <= kOpWeight; })) {
    return 0;
  }
  uint64_t weight = 0;
  for (const Event& event : batch.events) {
    weight += batch.names[event.name].text.size() + batch.tracks[event.track].name.size();
    if (event.parent != kNoName) weight += batch.names[event.parent].text.size();
  }
  return weight;
}

}  // namespace

// The first pass over a file: everything but the events, which need the last pings to be placed.
class CaptureReader::Scan {
 public:
  explicit Scan(CaptureReader& reader) : reader_(reader), info_(reader.info_) {}

  absl::Status Run() {
    RecordReader& records = reader_.records_;
    std::optional<Record> record = records.Next();
    if (!record || record->type != RecordType::kHeader ||
        !header_.ParseFromString(record->payload)) {
      const bool cut = !record && records.damage().empty();
      return absl::DataLossError(
          absl::StrCat(reader_.path_, " ", record ? "is corrupt" : records.damage(),
                       cut ? "is cut short" : "", " at its start, so nothing in it can be read"));
    }
    do {
      reader_.end_offset_ = records.offset();
      record = records.Next();
    } while (record && Take(*record) && !footer_);
    if (!footer_) {
      std::string damage = record ? "is corrupt" : records.damage();
      if (record && record->worker == kMaxFileWorkers) {
        damage = absl::StrCat("passes the limit of ", kMaxFileWorkers, " workers");
      }
      info_.damage = absl::StrCat("the file ", damage.empty() ? "is cut short" : damage,
                                  " at byte ", reader_.end_offset_, "; it was read up to there");
    } else if (const uint64_t end = records.offset(); records.Next() || !records.damage().empty()) {
      info_.damage = absl::StrCat("the file is corrupt: bytes follow its end at byte ", end);
    }
    Conclude();
    return absl::OkStatus();
  }

 private:
  struct Worker {
    WorkerMerge merged;
    std::vector<Ping> pings;
    int64_t last_chunk_ns = -kMaxTimeNs;
  };

  // Returns false if the record makes no sense here.
  bool Take(const Record& record) {
    if (record.type == RecordType::kFooter) {
      v1::FileFooter footer;
      if (footer.ParseFromString(record.payload)) footer_ = footer;
      return footer_.has_value();
    }
    if (record.type == RecordType::kWorker && record.worker == workers_.size() &&
        workers_.size() < kMaxFileWorkers) {
      workers_.emplace_back();
    }
    if (record.worker >= workers_.size()) return false;
    Worker& worker = workers_[record.worker];
    switch (record.type) {
      case RecordType::kWorker:
        worker.merged.Add(record.payload);
        return true;
      case RecordType::kPings: {
        v1::PingRecord round;
        if (!round.ParseFromString(record.payload)) return false;
        for (const v1::Ping& ping : round.pings()) {
          worker.pings.push_back(ToPing(ping));
        }
        return true;
      }
      case RecordType::kChunk:
        if (const auto header = ReadChunkHeader(record.payload)) {
          worker.last_chunk_ns = header->time_ns;
        }
        return true;
      default:
        return false;
    }
  }

  // The window is left on the coordinator's clock.
  WorkerInfo DescribeWorker(const Worker& worker, const ClockModel& clock) const {
    const v1::WorkerRecord& record = worker.merged.record();
    WorkerInfo info = Describe(record);
    if (worker.merged.lacks_some()) {
      AddLoss(info, "some of its description",
              "it is malformed, or lists more threads, groups or the like than the limit");
    }
    const int64_t start_ns = record.start_ns();
    const int64_t end_ns =
        std::max(start_ns, record.has_end_ns() ? record.end_ns() : worker.last_chunk_ns);
    info.recorded = record.has_start_ns() && IsValidTime(start_ns) && IsValidTime(end_ns) &&
                    IsValidTime(clock.Correct(start_ns)) && IsValidTime(clock.Correct(end_ns));
    if (info.recorded) {
      info.start_ns = clock.Correct(start_ns);
      info.end_ns = clock.Correct(end_ns);
      info.clock_zero_ns = info.end_ns - end_ns;
      info.whole_from_ns = clock.Correct(
          record.has_flight() ? std::clamp(record.flight().whole_from_ns(), start_ns, end_ns)
                              : start_ns);
      info.categories =
          info.flight_recorder ? CategoriesOf(record.flight().opts(), {}, false) : info_.categories;
      info.clock = {clock.OffsetAt(start_ns + ((end_ns - start_ns) / 2)),
                    clock.ErrorWithin(start_ns, end_ns), clock.drift() * 1e6,
                    v1::WorkerRecord::Alignment_IsValid(record.alignment())
                        ? static_cast<AlignedBy>(record.alignment())
                        : AlignedBy::kWallClock};
    } else if (record.has_start_ns()) {
      LeaveOut(info);
    }
    return info;
  }

  // A worker may claim any window, which would push the others off the timeline.
  void LeaveOutFarWorkers(int64_t header_ns) {
    std::optional<int64_t> nearest_ns;
    for (const WorkerInfo& info : info_.workers) {
      if (info.recorded && (!nearest_ns || std::abs(info.start_ns - header_ns) <
                                               std::abs(*nearest_ns - header_ns))) {
        nearest_ns = info.start_ns;
      }
    }
    const int64_t middle_ns = nearest_ns.value_or(0);
    for (WorkerInfo& info : info_.workers) {
      if (info.recorded &&
          std::max(middle_ns - info.start_ns, info.end_ns - middle_ns) > kMaxApartNs) {
        LeaveOut(info);
      }
    }
  }

  void Conclude() {
    info_.categories = header_.only_summaries() ? kStepCategory
                                                : CategoriesOf(header_.opts(), header_.config(),
                                                               header_.all_available());
    info_.workers.reserve(workers_.size());
    for (Worker& worker : workers_) {
      info_.workers.push_back(DescribeWorker(worker, reader_.clocks_.emplace_back(worker.pings)));
      worker = {};
    }
    info_.job_notes = TellJobsApart(info_.workers);
    const int64_t header_ns = IsValidTime(header_.time_ns()) ? header_.time_ns() : 0;
    if (!header_.imported()) LeaveOutFarWorkers(header_ns);
    std::optional<int64_t> origin_ns;
    for (const WorkerInfo& info : info_.workers) {
      if (info.recorded) origin_ns = std::min(origin_ns.value_or(info.start_ns), info.start_ns);
    }
    reader_.origin_ns_ = origin_ns.value_or(header_ns);
    for (WorkerInfo& info : info_.workers) {
      if (info.recorded && !IsValidTime(info.end_ns - reader_.origin_ns_)) LeaveOut(info);
      if (!info.recorded) continue;
      info.start_ns -= reader_.origin_ns_;
      info.end_ns -= reader_.origin_ns_;
      info.whole_from_ns -= reader_.origin_ns_;
      info.clock_zero_ns -= reader_.origin_ns_;
      info_.duration_ns = std::max(info_.duration_ns, info.end_ns);
    }
    if (__builtin_add_overflow(header_.wall_ns(), reader_.origin_ns_ - header_ns,
                               &info_.start_wall_ns)) {
      info_.start_wall_ns = 0;
    }
    info_.snapshot = header_.snapshot();
    info_.only_summaries = header_.only_summaries();
    info_.imported = header_.imported();
    for (const v1::RankRange& range : header_.wanted_ranks())
      info_.wanted_ranks.push_back({range.first(), range.last()});
    info_.steps_asked = header_.num_steps();
    if (footer_) {
      info_.steps_kept = footer_->steps_kept();
      info_.interrupted = footer_->interrupted();
    }
  }

  CaptureReader& reader_;
  CaptureInfo& info_;
  v1::FileHeader header_;
  std::optional<v1::FileFooter> footer_;
  std::vector<Worker> workers_;
};

bool Selection::Includes(size_t worker) const {
  return workers.empty() || std::ranges::find(workers, worker) != workers.end();
}

absl::StatusOr<CaptureReader> CaptureReader::Open(const std::string& path) {
  ASSIGN_OR_RETURN(RecordReader records, RecordReader::Open(path));
  CaptureReader reader(path, std::move(records));
  RETURN_IF_ERROR(Scan(reader).Run());
  return reader;
}

CaptureReader::CaptureReader(std::string path, RecordReader records)
    : path_(std::move(path)), records_(std::move(records)) {}

int64_t EarliestStartNs(const CaptureInfo& info) {
  int64_t start_ns = info.duration_ns;
  for (const WorkerInfo& worker : info.workers) {
    if (worker.recorded) start_ns = std::min(start_ns, worker.start_ns);
  }
  return start_ns;
}

void CaptureReader::StartAt(size_t worker, int64_t ns) {
  WorkerInfo& info = info_.workers[worker];
  info.start_ns = std::clamp(ns, info.start_ns, info.end_ns);
  info.whole_from_ns = std::max(info.whole_from_ns, info.start_ns);
}

absl::Status CaptureReader::Read(const Selection& selection,
                                 absl::FunctionRef<absl::Status(const EventBatch&)> visit) {
  std::vector<std::optional<ChunkDecoder>> decoders(info_.workers.size());
  if (decoders.empty()) return absl::OkStatus();
  std::vector<bool> selected(decoders.size(), selection.workers.empty());
  for (const size_t worker : selection.workers) {
    if (worker < selected.size()) selected[worker] = true;
  }
  for (size_t i = 0; i < decoders.size(); ++i) {
    WorkerInfo& worker = info_.workers[i];
    const int64_t from_ns = std::max(worker.start_ns, selection.from_ns);
    const int64_t to_ns = std::min(worker.end_ns, selection.to_ns);
    if (!worker.recorded || from_ns > to_ns || !selected[i]) continue;
    if (!selection.wants_chunk) worker.malformed_chunks = worker.unknown_events = 0;
    decoders[i].emplace(DecodeOptions{worker.categories, clocks_[i], origin_ns_, from_ns, to_ns});
  }

  DecodedChunk decoded;
  std::vector<DecodeBudget> budgets(decoders.size(), DecodeBudget(decoders.size()));
  const auto deliver = [&](size_t worker) {
    if (!budgets[worker].Spend(decoded.weight + WeightOfLongNames(decoded.batch))) {
      decoders[worker].reset();
      AddLoss(info_.workers[worker], "the rest of its recording",
              absl::StrCat("its chunks unpack to more than the limit of ", DecodeBudget::kRatio,
                           " times their size"));
      return absl::OkStatus();
    }
    if (!selection.wants_chunk) info_.workers[worker].unknown_events += decoded.unknown_events;
    decoded.batch.worker = worker;
    if (edit_) edit_(decoded.batch);
    return decoded.batch.events.empty() ? absl::OkStatus() : visit(decoded.batch);
  };
  // A chunk's events ended after the one before it was sealed, or up to a pass of the drain before.
  std::vector<int64_t> sealed_ns(decoders.size(), 0);
  const auto is_wanted = [&](const Record& record) {
    constexpr int64_t kPassNs = 50'000'000;
    const std::optional<ChunkHeader> header = ReadChunkHeader(record.payload);
    if (!header) return false;
    const int64_t to_ns = OnTimeline(record.worker, header->time_ns);
    const int64_t from_ns = std::exchange(sealed_ns[record.worker], to_ns) - kPassNs;
    return selection.wants_chunk(record.worker, from_ns, to_ns);
  };
  records_.Rewind();
  while (records_.offset() < end_offset_) {
    const std::optional<Record> record = records_.Next();
    if (!record) return absl::DataLossError(absl::StrCat(path_, " changed while it was read"));
    if (record->type != RecordType::kChunk || record->worker >= decoders.size()) continue;
    std::optional<ChunkDecoder>& decoder = decoders[record->worker];
    budgets[record->worker].Earn(record->payload.size());
    if (!decoder || (selection.wants_chunk && !is_wanted(*record))) continue;
    if (!decoder->Decode(record->payload, decoded).ok() && !selection.wants_chunk) {
      ++info_.workers[record->worker].malformed_chunks;
    }
    RETURN_IF_ERROR(deliver(record->worker));
  }
  for (size_t i = 0; i < decoders.size(); ++i) {
    std::optional<ChunkDecoder>& decoder = decoders[i];
    while (decoder && decoder->Finish(decoded)) {
      RETURN_IF_ERROR(deliver(i));
    }
  }
  for (const EventBatch& batch : selection.added) RETURN_IF_ERROR(visit(batch));
  return absl::OkStatus();
}

}  // namespace profctl::trace
