// Chrome's trace event format: a JSON object, with one event to a line.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "trace/export/distinct_args.h"
#include "trace/export/formats.h"
#include "trace/export/json.h"
#include "trace/export/labels.h"
#include "trace/export/timeline_tracks.h"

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

// What the records of one name share, up to the value of "pid".
std::string RecordStart(const Name& name) {
  std::string_view phase = R"("X")";
  if (name.kind == Kind::kCounter) phase = R"("C")";
  if (name.kind == Kind::kMarker) phase = R"("i","s":"t")";
  return absl::StrCat(kSeparator, R"({"ph":)", phase, R"(,"name":)", Quote(name.text),
                      R"(,"cat":")", KindName(name.kind), R"(","pid":)");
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

  void Add(const EventBatch& batch) {
    tracks_.StartBatch(batch);
    std::vector<std::string> starts(batch.names.size());
    const uint64_t pid = TimelinePid(batch.worker);
    for (const Event& event : batch.events) {
      const Name& name = batch.names[event.name];
      TimelineTrack& track = tracks_.Find(event, [&](const Track& added, uint64_t tid) {
        WriteMetadata("thread_name", absl::StrCat(pid, R"(,"tid":)", tid), "name",
                      Quote(TrackLabel(added)));
      });
      std::string& start = starts[event.name];
      if (start.empty()) start = RecordStart(name);
      record_.clear();
      absl::StrAppend(&record_, start, pid, R"(,"tid":)", track.tid(), R"(,"ts":)");
      EndRecord(event, name.kind);
      track.Add(event, record_, "", [this](std::string_view records) { out_.Write(records); });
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
  // From the value of "ts" on.
  void EndRecord(const Event& event, Kind kind) {
    AppendMicros(record_, event.start_ns);
    if (!IsInstant(kind)) {
      record_ += R"(,"dur":)";
      AppendMicros(record_, event.duration_ns());
    }
    if (event.cut() || !event.args.empty()) {
      args_.Clear();
      if (event.cut()) args_.Add({kCutArg, CutLabel(event)});
      args_.Add(event.args);
      record_ += R"(,"args":)";
      AppendJsonObject(record_, args_);
    }
    record_ += '}';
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

  // For a record that may be the first. An event's never is: its thread's name comes before.
  void WriteRecord(std::string_view record) {
    out_.Write(record.substr(empty_ ? 1 : 0));
    empty_ = false;
  }

  ExportStream& out_;
  TimelineTracks tracks_;
  bool empty_ = true;

  // Reused from event to event.
  DistinctArgs args_;
  std::string record_;
};

}  // namespace

absl::Status WriteChrome(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  ChromeWriter writer(reader.info(), selection, out);
  absl::Status read = reader.Read(selection, [&](const EventBatch& batch) {
    writer.Add(batch);
    return out.status();
  });
  if (!read.ok()) return read;
  writer.Finish(reader.info(), std::max<int64_t>(selection.from_ns, 0));
  return out.status();
}

}  // namespace profctl::trace
