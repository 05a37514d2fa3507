// Chrome's trace event format: a JSON object, with one event to a line.

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "convert/export/encoding/distinct_args.h"
#include "convert/export/encoding/json.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/formats.h"
#include "convert/export/linked_reading.h"
#include "convert/export/timeline_tracks.h"
#include "trace/model/op_keys.h"
#include "trace/stats/instants.h"
#include "trace/stats/op_stats.h"

namespace profctl::trace {
namespace {

// Every record starts with this. The file's first goes without the comma.
constexpr std::string_view kSeparator = ",\n";

std::string Quote(std::string_view bytes) {
  std::string text;
  AppendJsonString(text, bytes);
  return text;
}

// The format counts in microseconds. No double is involved, so every nanosecond is exact.
void AppendMicros(std::string& out, int64_t ns) {
  absl::StrAppend(&out, ns / 1000, ".", absl::Dec(ns % 1000, absl::kZeroPad3));
}

// A record up to the value of "pid".
std::string RecordStart(std::string_view phase, std::string_view name, Kind kind) {
  return absl::StrCat(kSeparator, R"({"ph":)", phase, R"(,"name":)", Quote(name), R"(,"cat":")",
                      KindName(kind), R"(","pid":)");
}

// What the records of one name share.
std::string RecordStart(const Name& name) {
  constexpr std::string_view kInstant = R"("i","s":"t")";
  switch (name.kind) {
    case Kind::kCounter:
    case Kind::kProcessCounter:
      return RecordStart(R"("C")", name.text, name.kind);
    case Kind::kAllocation:
      return RecordStart(R"("C")", InUseLabel(name.text), name.kind);
    case Kind::kSample:
      return RecordStart(kInstant, InnermostFrame(name.text), name.kind);
    default:
      return RecordStart(IsInstant(name.kind) ? kInstant : R"("X")", name.text, name.kind);
  }
}

class ChromeWriter {
 public:
  ChromeWriter(const CaptureInfo& info, const Selection& selection, ExportStream& out)
      : out_(out), tracks_(info.workers.size()) {
    out_.Write(R"({"traceEvents":[)");
    for (size_t i = 0; i < info.workers.size(); ++i) {
      if (selection.Includes(i)) DescribeWorker(TimelinePid(i), info.workers[i]);
    }
  }

  // Nothing of the batch's worker is shown before `from_ns`.
  void Add(const EventBatch& batch, int64_t from_ns) {
    tracks_.StartBatch(batch);
    std::vector<std::string> starts(batch.names.size());
    const uint64_t pid = TimelinePid(batch.worker);
    for (const Event& event : batch.events) {
      const Name& name = batch.names[event.name];
      std::string& start = starts[event.name];
      if (start.empty()) start = RecordStart(name);
      record_.clear();
      absl::StrAppend(&record_, start, pid);
      if (name.kind == Kind::kProcessCounter || name.kind == Kind::kAllocation) {
        EndRecord(event, name);
        WriteRecord(record_);
        continue;
      }
      TimelineTrack& track = tracks_.Find(event, [&](const Track& added, uint64_t tid) {
        WriteMetadata("thread_name", absl::StrCat(pid, R"(,"tid":)", tid), "name",
                      Quote(TrackLabel(added)));
      });
      if (name.kind == Kind::kOffCpu) {
        if (const std::optional<int64_t> start_ns = track.StartOffCpu(event, from_ns)) {
          WriteOffCpuEdge(R"("b")", name, pid, track.tid(), *start_ns);
          WriteOffCpuEdge(R"("e")", name, pid, track.tid(), event.end_ns);
        }
        continue;
      }
      absl::StrAppend(&record_, R"(,"tid":)", track.tid());
      EndRecord(event, name);
      track.Add(event, record_, "", [this](std::string_view records) { out_.Write(records); });
    }
  }

  // From each call to its work, once the batch has been added.
  void AddArrows(const EventBatch& work, std::span<const Launch> launches) {
    for (size_t i = 0; i < launches.size(); ++i) {
      if (!launches[i].call_ns) continue;
      const Event& event = work.events[i];
      ++arrows_;
      WriteArrowEnd(R"("s")", work.worker, launches[i].call_track, *launches[i].call_ns);
      WriteArrowEnd(R"("f","bp":"e")", work.worker, work.tracks[event.track].id, event.start_ns);
    }
  }

  void Finish(const CaptureInfo& info, int64_t start_ns) {
    tracks_.Flush([this](std::string_view records) { out_.Write(records); });
    std::string losses;
    for (const std::string& loss : ListLosses(info)) {
      absl::StrAppend(&losses, losses.empty() ? "" : ",", Quote(loss));
      record_ = absl::StrCat(kSeparator, R"({"ph":"i","s":"g","name":)", Quote(loss), R"(,"cat":")",
                             kLossCategory, R"(","ts":)");
      // Apart, because instants at one time are stacked, and a stack's depth is limited.
      AppendMicros(record_, start_ns++);
      record_ += '}';
      WriteRecord(record_);
    }
    out_.Write(absl::StrCat("\n", R"(],"displayTimeUnit":"ns","otherData":{"start_wall_ns":")",
                            info.start_wall_ns, R"(","losses":[)", losses, "]}}\n"));
  }

 private:
  // From "ts" on.
  void EndRecord(const Event& event, const Name& name) {
    AppendTime(R"(,"ts":)", event.start_ns);
    if (!IsInstant(name.kind)) AppendTime(R"(,"dur":)", event.duration_ns());
    if (event.has_split) {
      const TimeSplit split = TimeSplit::Of(event);
      AppendTime(R"(,"tdur":)", split.running_ns);
      if (split.preempted_ns > 0) AppendTime(R"(,"preempted":)", split.preempted_ns);
      if (split.blocked_ns > 0) AppendTime(R"(,"blocked":)", split.blocked_ns);
    }
    if (event.cut() || !event.args.empty() || name.kind == Kind::kSample) {
      args_.Clear();
      if (event.cut()) args_.Add({kCutArg, CutLabel(event)});
      if (name.kind == Kind::kSample) args_.Add({kStackArg, name.text});
      if (name.kind == Kind::kAllocation) {
        // Viewers draw every argument of a counter.
        args_.Add({kValueArg, ReadAllocation(event).in_use});
      } else {
        args_.Add(event.args);
      }
      record_ += R"(,"args":)";
      AppendJsonObject(record_, args_);
    }
    record_ += '}';
  }

  void AppendTime(std::string_view key, int64_t ns) {
    record_ += key;
    AppendMicros(record_, ns);
  }

  // An asynchronous event, since a stretch need not nest with the thread's spans.
  void WriteOffCpuEdge(std::string_view phase, const Name& name, uint64_t pid, uint64_t tid,
                       int64_t time_ns) {
    record_ = absl::StrCat(RecordStart(phase, name.text, name.kind), pid, R"(,"tid":)", tid,
                           R"(,"id2":{"local":"0x)", absl::Hex(tid), R"("})");
    AppendTime(R"(,"ts":)", time_ns);
    record_ += '}';
    WriteRecord(record_);
  }

  void WriteArrowEnd(std::string_view phase, size_t worker, uint64_t track, int64_t time_ns) {
    record_ = absl::StrCat(kSeparator, R"({"ph":)", phase,
                           R"(,"name":"launch","cat":"launch","id":)", arrows_, R"(,"pid":)",
                           TimelinePid(worker), R"(,"tid":)", tracks_.TidOf(worker, track));
    AppendTime(R"(,"ts":)", time_ns);
    record_ += '}';
    WriteRecord(record_);
  }

  void DescribeWorker(uint64_t pid, const WorkerInfo& worker) {
    const std::string owner = absl::StrCat(pid);
    WriteMetadata("process_name", owner, "name", Quote(worker.Label()));
    WriteMetadata("process_labels", owner, "labels", Quote(ClockLabel(worker)));
    WriteMetadata("process_sort_index", owner, "sort_index", absl::StrCat(worker.rank));
  }

  // `owner` is the value of "pid" and, for a thread, its "tid" member.
  void WriteMetadata(std::string_view name, std::string_view owner, std::string_view key,
                     std::string_view value) {
    WriteRecord(absl::StrCat(kSeparator, R"({"ph":"M","name":")", name, R"(","pid":)", owner,
                             R"(,"args":{")", key, R"(":)", value, "}}"));
  }

  // For a record that may be the first. An event's never is: its worker's name comes before.
  void WriteRecord(std::string_view record) {
    out_.Write(record.substr(empty_ ? 1 : 0));
    empty_ = false;
  }

  ExportStream& out_;
  TimelineTracks tracks_;
  bool empty_ = true;
  uint64_t arrows_ = 0;

  // Reused from event to event.
  DistinctArgs args_;
  std::string record_;
};

}  // namespace

absl::Status WriteChrome(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  ChromeWriter writer(reader.info(), selection, out);
  RETURN_IF_ERROR(
      ReadLinked(reader, selection, [&](const EventBatch& batch, std::span<const Launch> launches) {
        writer.Add(batch,
                   std::max(reader.info().workers[batch.worker].start_ns, selection.from_ns));
        writer.AddArrows(batch, launches);
        return out.status();
      }));
  writer.Finish(reader.info(), std::max<int64_t>(selection.from_ns, 0));
  return out.status();
}

}  // namespace profctl::trace
