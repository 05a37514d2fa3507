// Exports a capture in Chrome's trace event format, with a process for each worker.

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "convert/export/encoding/chrome_writer.h"
#include "convert/export/encoding/json_args.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/formats.h"
#include "convert/export/linked_reading.h"
#include "convert/export/timeline_tracks.h"
#include "trace/stats/instants.h"
#include "trace/stats/op_stats.h"

namespace profctl::trace {
namespace {

// HolisticTraceAnalysis searches the text for the rank, and needs the space after the colon.
std::string StartOfOneRank(const WorkerInfo& worker) {
  if (worker.rank < 0) return std::string(kChromeStart);
  return absl::StrCat(
      R"({"distributedInfo":{"rank": )", worker.rank,
      worker.world_size > 0 ? absl::StrCat(R"(,"world_size": )", worker.world_size) : "", "},\n",
      kChromeStart.substr(1));
}

class ChromeExport {
 public:
  ChromeExport(const CaptureInfo& info, const Selection& selection, ExportStream& out)
      : out_(out), tracks_(info.workers.size()), of_one_rank_(selection.workers.size() == 1) {
    out_.Write(of_one_rank_ ? StartOfOneRank(info.workers[selection.workers[0]]) : kChromeStart);
    for (size_t i = 0; i < info.workers.size(); ++i) {
      if (selection.Includes(i)) DescribeWorker(TimelinePid(i), info.workers[i]);
    }
  }

  // Nothing of the batch's worker is shown before `from_ns`.
  void Add(const EventBatch& batch, int64_t from_ns) {
    tracks_.StartBatch(batch);
    starts_.assign(batch.names.size(), JsonWriter());
    const uint64_t pid = TimelinePid(batch.worker);
    for (const Event& event : batch.events) {
      const Name& name = batch.names[event.name];
      if (IsChromeCounter(name.kind) && name.kind != Kind::kCounter) {
        WriteRecord(EventRecord(name, event, pid, std::nullopt));
        continue;
      }
      if (of_one_rank_ && name.kind == Kind::kStep) WriteStepCopy(event, pid);
      TimelineTrack& track = tracks_.Find(event, [&](const Track& added, uint64_t tid) {
        WriteRecord(chrome_.Metadata("thread_name", pid, tid, {"name", TrackLabel(added)}));
      });
      if (name.kind != Kind::kOffCpu) {
        track.Add(event, EventRecord(name, event, pid, track.tid()), "",
                  [this](std::string_view records) { out_.Write(records); });
      } else if (const std::optional<int64_t> start_ns = track.StartOffCpu(event, from_ns)) {
        WriteOffCpuEdge({"b"}, name, pid, track.tid(), *start_ns);
        WriteOffCpuEdge({"e"}, name, pid, track.tid(), event.end_ns);
      }
    }
  }

  // Draws an arrow from each call to its work on the GPU. The batch must have been added.
  void AddArrows(const EventBatch& work, std::span<const Launch> launches) {
    for (size_t i = 0; i < launches.size(); ++i) {
      if (!launches[i].call_ns) continue;
      const Event& event = work.events[i];
      ++arrows_;
      WriteArrowEnd({"s"}, work.worker, launches[i].call_track, *launches[i].call_ns);
      WriteArrowEnd({"f", "bp", "e"}, work.worker, work.tracks[event.track].id, event.start_ns);
    }
  }

  void Finish(const CaptureInfo& info, int64_t start_ns) {
    tracks_.Flush([this](std::string_view records) { out_.Write(records); });
    const std::vector<std::string> losses = ListLosses(info);
    for (const std::string& loss : losses) {
      // Each gets a time of its own, because viewers stack equal ones, to a limited depth.
      WriteRecord(chrome_.Begin({"i", "s", "g"}, loss, kLossCategory).Time("ts", start_ns++).End());
    }
    out_.Write(ChromeEnding(info.start_wall_ns, losses));
  }

 private:
  // Begins an event's record. The members up to "pid" are written once for each name of a batch.
  void BeginEvent(const Name& name, uint64_t pid, JsonWriter& start) {
    if (!start.text().empty()) {
      chrome_.Resume(start);
      return;
    }
    std::string text(IsNamedByStack(name.kind) ? InnermostFrame(name.text) : name.text);
    if (name.kind == Kind::kAllocation) text = InUseLabel(text);
    start = chrome_.Begin(PhaseOf(name.kind), text, KindName(name.kind)).Owner(pid, {}).json();
  }

  std::string_view EventRecord(const Name& name, const Event& event, uint64_t pid,
                               std::optional<uint64_t> tid) {
    BeginEvent(name, pid, starts_[event.name]);
    if (tid) chrome_.json().Field("tid", *tid);
    chrome_.Times(name.kind, event);
    if (event.has_split) {
      const TimeSplit split = TimeSplit::Of(event);
      chrome_.Time("tdur", split.running_ns);
      if (split.preempted_ns > 0) chrome_.Time("preempted", split.preempted_ns);
      if (split.blocked_ns > 0) chrome_.Time("blocked", split.blocked_ns);
    }
    chrome_.AddCutAndStack(name, event);
    if (name.kind != Kind::kAllocation) {
      chrome_.args().Add(event.args);
    } else if (!event.args.empty()) {
      // Viewers draw every argument of a counter, so an allocation keeps only one.
      chrome_.args().Add({kValueArg, ReadAllocation(event).in_use});
    }
    return chrome_.End();
  }

  // Tools for Kineto's traces know a step by this name. The copies have a track of their own, whose
  // tid no other has, so that they change no span's parent.
  void WriteStepCopy(const Event& step, uint64_t pid) {
    const int64_t number = step.args.Find<int64_t>(kStepArg).value_or(-1);
    if (number < 0) return;
    if (!std::exchange(has_step_copies_, true)) {
      WriteRecord(chrome_.Metadata("thread_name", pid, pid, {"name", std::string_view("steps")}));
    }
    chrome_.Begin({"X"}, absl::StrCat(kProfilerStepPrefix, number), kStepCopyCategory);
    WriteRecord(chrome_.Owner(pid, pid).Times(Kind::kStep, step).End());
  }

  // A stretch off the CPU is an asynchronous event, since it need not nest with the thread's spans.
  void WriteOffCpuEdge(const ChromePhase& phase, const Name& name, uint64_t pid, uint64_t tid,
                       int64_t time_ns) {
    chrome_.Begin(phase, name.text, KindName(name.kind)).Owner(pid, tid);
    chrome_.json()
        .Key("id2")
        .BeginObject()
        .Field("local", absl::StrCat("0x", absl::Hex(tid)))
        .End();
    WriteRecord(chrome_.Time("ts", time_ns).End());
  }

  void WriteArrowEnd(const ChromePhase& phase, size_t worker, uint64_t track, int64_t time_ns) {
    chrome_.Begin(phase, "launch", "launch").json().Field("id", arrows_);
    chrome_.Owner(TimelinePid(worker), tracks_.TidOf(worker, track));
    WriteRecord(chrome_.Time("ts", time_ns).End());
  }

  void DescribeWorker(uint64_t pid, const WorkerInfo& worker) {
    WriteRecord(chrome_.Metadata("process_name", pid, {}, {"name", worker.Label()}));
    WriteRecord(chrome_.Metadata("process_labels", pid, {}, {"labels", ClockLabel(worker)}));
    WriteRecord(
        chrome_.Metadata("process_sort_index", pid, {}, {"sort_index", int64_t{worker.rank}}));
  }

  // Leaves out the comma before the file's first record. A track can bypass this, because its
  // worker's name comes before its events.
  void WriteRecord(std::string_view record) {
    out_.Write(record.substr(empty_ ? 1 : 0));
    empty_ = false;
  }

  ExportStream& out_;
  TimelineTracks tracks_;
  const bool of_one_rank_;
  bool has_step_copies_ = false;
  ChromeWriter chrome_{",\n", TypedJsonStyle()};
  std::vector<JsonWriter> starts_;  // By index into the batch's names. Empty until used.
  bool empty_ = true;
  uint64_t arrows_ = 0;
};

}  // namespace

absl::Status WriteChrome(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  ChromeExport writer(reader.info(), selection, out);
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
