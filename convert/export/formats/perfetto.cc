// Perfetto's protobuf trace: track events on one packet sequence.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status_macros.h"
#include "convert/export/encoding/distinct_args.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/encoding/wire.h"
#include "convert/export/flow_ids.h"
#include "convert/export/formats.h"
#include "convert/export/linked_reading.h"
#include "convert/export/perfetto_packets.h"
#include "convert/export/perfetto_schema.h"
#include "convert/export/timeline_tracks.h"
#include "trace/model/gpu.h"
#include "trace/model/op_keys.h"
#include "trace/stats/instants.h"
#include "trace/stats/op_stats.h"

namespace profctl::trace {
namespace perfetto {
namespace {

constexpr uint32_t kSequence = 1;

// A worker's track has its pid as uuid, and a thread's or lane's its tid. The others lie above.
constexpr uint64_t kOffCpuUuidBit = uint64_t{1} << 61;
constexpr uint64_t kLossUuid = uint64_t{1} << 62;
constexpr uint64_t kCounterUuidBit = uint64_t{1} << 63;

// Past either limit, names and counters are forgotten and described again when next used.
constexpr size_t kMaxRemembered = 1 << 15;
constexpr size_t kMaxRememberedBytes = 4 << 20;

constexpr uint64_t CategoryIid(Kind kind) { return static_cast<uint64_t>(kind) + 1; }

// Most spans of a capture have these arguments, so their names are interned. Each one's id is its
// position here, counted from 1.
constexpr std::string_view kSplitArgs[] = {kRunningArg, kPreemptedArg, kBlockedArg};

// Computed from the name, so that a counter keeps its track after it has been forgotten.
uint64_t CounterUuid(size_t worker, const Name& name) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  const uint64_t owner = (worker * kKindCount) + static_cast<uint64_t>(name.kind);
  return (std::hash<std::string_view>()(name.text) + (owner * kOddMultiplier)) | kCounterUuidBit;
}

void AppendAnnotation(std::string& out, const DistinctArgs::Entry& arg) {
  std::string fields;
  AppendBytesField(fields, kAnnotationName, arg.key);
  if (const auto* integer = std::get_if<int64_t>(&arg.value)) {
    AppendVarintField(fields, kIntValue, *integer);
  } else if (const auto* natural = std::get_if<uint64_t>(&arg.value)) {
    AppendVarintField(fields, kUintValue, *natural);
  } else if (const auto* real = std::get_if<double>(&arg.value)) {
    AppendDoubleField(fields, kDoubleValue, *real);
  } else if (const auto* flag = std::get_if<bool>(&arg.value)) {
    AppendVarintField(fields, kBoolValue, *flag ? 1 : 0);
  } else {
    AppendBytesField(fields, kStringValue, ToNulFreeText(std::get<std::string_view>(arg.value)));
  }
  AppendBytesField(out, kDebugAnnotations, fields);
}

void AppendInterned(std::string& out, InternedData table, uint64_t iid, std::string_view text) {
  std::string entry;
  AppendVarintField(entry, kIid, iid);
  AppendBytesField(entry, kInternedText, text);
  AppendBytesField(out, table, entry);
}

// Writes a message into a field whose tag is one byte. `fill` writes its fields and returns the
// end.
template <typename Fill>
char* PutMessage(char* out, uint32_t field, Fill fill) {
  char* const start = out + 2;
  char* const end = fill(start);
  const size_t size = end - start;
  if (size < 0x80) [[likely]] {
    PutBytesHead(out, field, size);
    return end;
  }
  char head[kMaxFieldBytes];
  const size_t head_size = PutBytesHead(head, field, size) - head;
  std::memmove(out + head_size, start, size);
  return std::copy_n(head, head_size, out) + size;
}

// The packet of one track event.
struct EventPacket {
  size_t max_size() const { return (24 * kMaxFieldBytes) + others.size(); }

  // Returns the end.
  [[gnu::flatten]] char* Put(char* out) const {
    return PutMessage(out, kPerfettoPacketField, [this](char* end) {
      end = PutMessage(end, kTrackEvent, [this](char* start) { return PutEvent(start); });
      end = PutVarintField(end, kSequenceId, kSequence);
      if (type == kBegin || name_iid != 0) end = PutVarintField(end, kSequenceFlags, kNeedsState);
      return PutVarintField(end, kTimestamp, time_ns);
    });
  }

  char* PutEvent(char* out) const {
    out = PutVarintField(PutVarintField(out, kType, type), kTrackUuid, track_uuid);
    if (name_iid != 0) {
      out = PutVarintField(out, kCategoryIids, CategoryIid(kind));
      out = PutVarintField(out, kNameIid, name_iid);
    }
    for (size_t i = 0; i < split.size(); ++i) {
      out = PutMessage(out, kDebugAnnotations, [&](char* start) {
        return PutVarintField(PutVarintField(start, kAnnotationNameIid, i + 1), kIntValue,
                              split[i]);
      });
    }
    return others.empty() ? out : std::ranges::copy(others, out).out;
  }

  std::string Encode() const {
    std::string bytes(max_size(), '\0');
    bytes.resize(Put(bytes.data()) - bytes.data());
    return bytes;
  }

  EventType type;
  int64_t time_ns;
  uint64_t track_uuid;
  uint64_t name_iid = 0;  // With 0, neither the name nor the category is interned.
  Kind kind = Kind::kSpan;
  std::span<const int64_t> split;  // The values of kSplitArgs, or none.
  std::string_view others;         // More fields of the TrackEvent, encoded.
};

class PerfettoWriter {
 public:
  PerfettoWriter(const CaptureInfo& info, const Selection& selection, ExportStream& out)
      : packets_(out), tracks_(info.workers.size()), flows_(info.workers) {
    ClearState();
    for (size_t i = 0; i < info.workers.size(); ++i) {
      if (selection.Includes(i)) DescribeWorker(i, info.workers[i]);
    }
  }

  // Nothing of the batch's worker is shown before `from_ns`.
  void Add(const EventBatch& batch, int64_t from_ns) {
    if (name_iids_.size() + counters_.size() > kMaxRemembered ||
        name_bytes_ > kMaxRememberedBytes) {
      ClearState();
    }
    tracks_.StartBatch(batch);
    batch_iids_.assign(batch.names.size(), 0);
    for (const Event& event : batch.events) {
      const Kind kind = batch.names[event.name].kind;
      if (kind == Kind::kCounter || kind == Kind::kProcessCounter || kind == Kind::kGpuCounter ||
          kind == Kind::kAllocation) {
        AddCounterValue(batch, event);
      } else if (kind == Kind::kOffCpu) {
        AddOffCpu(batch, event, from_ns);
      } else {
        AddSlice(batch, event);
      }
    }
  }

  void Finish(const std::vector<std::string>& losses, int64_t start_ns) {
    tracks_.Flush([this](std::string_view packets) { packets_.Write(packets); });
    if (!losses.empty()) {
      std::string fields;
      AppendBytesField(fields, kTrackName, kLossTrack);
      DescribeTrack(kLossUuid, fields);
    }
    for (const std::string& loss : losses) {
      std::string fields;
      AppendBytesField(fields, kCategories, kLossCategory);
      AppendBytesField(fields, kName, ToNulFreeText(loss));
      // Each gets a time of its own, because viewers stack equal ones, to a limited depth.
      Write({.type = kInstant, .time_ns = start_ns++, .track_uuid = kLossUuid, .others = fields});
    }
    packets_.Finish();
  }

 private:
  void Write(const EventPacket& packet) {
    packets_.Wrote(packet.Put(packets_.Room(packet.max_size())));
  }

  TimelineTrack& FindTrack(const EventBatch& batch, const Event& event) {
    return tracks_.Find(event, [&](const Track& added, uint64_t tid) {
      DescribeThreadOrLane(batch.worker, added, tid);
    });
  }

  void AddSlice(const EventBatch& batch, const Event& event) {
    const Name& name = batch.names[event.name];
    const std::string_view title =
        IsNamedByStack(name.kind) ? InnermostFrame(name.text) : name.text;
    TimelineTrack& track = FindTrack(batch, event);
    fields_.clear();
    uint64_t name_iid = 0;
    if (event.starts_with_parent) {
      // The packet is held back, perhaps until the interned names have been forgotten.
      AppendBytesField(fields_, kCategories, KindName(name.kind));
      AppendBytesField(fields_, kName, ToNulFreeText(title));
    } else {
      name_iid = NameIid(event, title);
    }
    const TimeSplit times = event.has_split ? TimeSplit::Of(event) : TimeSplit();
    const int64_t parts[] = {times.running_ns, times.preempted_ns, times.blocked_ns};
    const std::span<const int64_t> split(parts, event.has_split ? std::size(parts) : 0);
    if (event.cut() || !event.args.empty() || IsNamedByStack(name.kind)) {
      AppendAnnotations(event, name, split);
    }
    end_fields_.clear();
    if (name.kind == Kind::kCollective) AppendFlow(batch, event);
    if (name.kind == Kind::kGpuCall || RunsOnGpu(name.kind)) [[unlikely]] {
      if (const std::optional<uint64_t> id = FlowIds::OfLaunch(batch, event)) {
        AppendFixed64Field(fields_, kFlowIds, *id);
      }
    }
    const bool instant = IsInstant(name.kind);
    const EventPacket begin{instant ? kInstant : kBegin,
                            event.start_ns,
                            track.tid(),
                            name_iid,
                            name.kind,
                            split,
                            fields_};
    const EventPacket end{kEnd, event.end_ns, track.tid(), 0, name.kind, {}, end_fields_};
    if (track.IsTied(event)) [[unlikely]] {
      track.Add(event, begin.Encode(), instant ? "" : end.Encode(),
                [this](std::string_view packets) { packets_.Write(packets); });
      return;
    }
    Write(begin);
    if (!instant) Write(end);
  }

  // Arrows join the records that have one id, in the order of their times. A receive often starts
  // before its send, but cannot end before. No id is marked as the last, since the reader would
  // drop one that clock error had put first.
  void AppendFlow(const EventBatch& batch, const Event& collective) {
    if (const std::optional<Flow> flow = flows_.Of(batch, collective)) {
      AppendFixed64Field(flow->receives ? end_fields_ : fields_, kFlowIds, flow->id);
    }
  }

  void AppendAnnotations(const Event& event, const Name& name, std::span<const int64_t> split) {
    args_.Clear();
    // These arguments are written separately, and only reserve their keys here.
    for (size_t i = 0; i < split.size(); ++i) args_.Add({kSplitArgs[i], split[i]});
    if (event.cut()) args_.Add({kCutArg, CutLabel(event)});
    if (IsNamedByStack(name.kind)) args_.Add({kStackArg, name.text});
    args_.Add(event.args);
    for (const DistinctArgs::Entry& arg : std::span(args_.entries()).subspan(split.size())) {
      AppendAnnotation(fields_, arg);
    }
  }

  // The stretch goes on a track under the thread's, since it need not nest with the thread's spans.
  void AddOffCpu(const EventBatch& batch, const Event& event, int64_t from_ns) {
    TimelineTrack& thread = FindTrack(batch, event);
    const bool described = thread.was_off_cpu();
    const std::optional<int64_t> start_ns = thread.StartOffCpu(event, from_ns);
    if (!start_ns) return;
    const uint64_t uuid = thread.tid() | kOffCpuUuidBit;
    if (!described) {
      std::string fields;
      AppendVarintField(fields, kParentUuid, thread.tid());
      AppendBytesField(fields, kTrackName,
                       ToNulFreeText(TrackLabel(batch.tracks[event.track])) + " off CPU");
      DescribeTrack(uuid, fields);
    }
    const uint64_t name_iid = NameIid(event, batch.names[event.name].text);
    Write({kBegin, *start_ns, uuid, name_iid, Kind::kOffCpu});
    Write({kEnd, event.end_ns, uuid});
  }

  void AddCounterValue(const EventBatch& batch, const Event& event) {
    const Name& name = batch.names[event.name];
    const bool allocator = name.kind == Kind::kAllocation;
    const uint64_t uuid = CounterUuid(batch.worker, name);
    if (counters_.insert(uuid).second) {
      std::string fields;
      AppendVarintField(fields, kParentUuid, TimelinePid(batch.worker));
      AppendBytesField(fields, kTrackName,
                       ToNulFreeText(allocator ? InUseLabel(name.text) : name.text));
      std::string counter;
      if (allocator) AppendVarintField(counter, kUnit, kSizeBytes);
      AppendBytesField(fields, kCounter, counter);
      DescribeTrack(uuid, fields);
    }
    fields_.clear();
    AppendDoubleField(fields_, kDoubleCounterValue,
                      allocator ? static_cast<double>(ReadAllocation(event).in_use)
                                : event.args.Find<double>(kValueArg).value_or(std::nan("")));
    Write(
        {.type = kCounterValue, .time_ns = event.start_ns, .track_uuid = uuid, .others = fields_});
  }

  uint64_t NameIid(const Event& event, std::string_view title) {
    uint64_t& iid = batch_iids_[event.name];
    if (iid == 0) iid = Intern(title);
    return iid;
  }

  uint64_t Intern(std::string_view name) {
    const auto [entry, added] = name_iids_.try_emplace(name, name_iids_.size() + 1);
    if (added) {
      name_bytes_ += name.size();
      std::string interned;
      AppendInterned(interned, kEventNames, entry->second, ToNulFreeText(name));
      WritePacket(kInternedData, interned, kNeedsState);
    }
    return entry->second;
  }

  void ClearState() {
    name_iids_.clear();
    name_bytes_ = 0;
    counters_.clear();
    std::string interned;
    for (uint8_t i = 0; i < kKindCount; ++i) {
      const auto kind = static_cast<Kind>(i);
      AppendInterned(interned, kEventCategories, CategoryIid(kind), KindName(kind));
    }
    for (size_t i = 0; i < std::size(kSplitArgs); ++i) {
      AppendInterned(interned, kAnnotationNames, i + 1, kSplitArgs[i]);
    }
    WritePacket(kInternedData, interned, kStateCleared | kNeedsState);
  }

  void DescribeWorker(size_t index, const WorkerInfo& worker) {
    std::string process;
    AppendVarintField(process, kPid, TimelinePid(index));
    AppendBytesField(process, kProcessName, ToNulFreeText(worker.Label()));
    AppendBytesField(process, kProcessLabels, ClockLabel(worker));
    std::string fields;
    AppendBytesField(fields, kProcess, process);
    DescribeTrack(TimelinePid(index), fields);
  }

  void DescribeThreadOrLane(size_t worker, const Track& track, uint64_t tid) {
    const std::string label = ToNulFreeText(TrackLabel(track));
    std::string fields;
    if (track.tid == 0) {
      AppendVarintField(fields, kParentUuid, TimelinePid(worker));
      AppendBytesField(fields, kTrackName, label);
    } else {
      std::string thread;
      AppendVarintField(thread, kThreadPid, TimelinePid(worker));
      AppendVarintField(thread, kTid, tid);
      AppendBytesField(thread, kThreadName, label);
      AppendBytesField(fields, kThread, thread);
    }
    DescribeTrack(tid, fields);
  }

  void DescribeTrack(uint64_t uuid, std::string_view fields) {
    std::string descriptor;
    AppendVarintField(descriptor, kUuid, uuid);
    descriptor += fields;
    WritePacket(kTrackDescriptor, descriptor, /*flags=*/0);
  }

  void WritePacket(TracePacket field, std::string_view message, uint32_t flags) {
    std::string packet;
    AppendVarintField(packet, kSequenceId, kSequence);
    if (flags != 0) AppendVarintField(packet, kSequenceFlags, flags);
    AppendBytesField(packet, field, message);
    std::string framed;
    AppendBytesField(framed, kPerfettoPacketField, packet);
    packets_.Write(framed);
  }

  PerfettoPackets packets_;
  TimelineTracks tracks_;
  FlowIds flows_;
  absl::flat_hash_map<std::string, uint64_t> name_iids_;
  size_t name_bytes_ = 0;
  absl::flat_hash_set<uint64_t> counters_;  // The uuids of those described.
  std::vector<uint64_t> batch_iids_;        // By index into the batch's names. 0 until used.

  // Reused from event to event.
  DistinctArgs args_;
  std::string fields_;
  std::string end_fields_;
};

}  // namespace
}  // namespace perfetto

absl::Status WritePerfetto(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  perfetto::PerfettoWriter writer(reader.info(), selection, out);
  RETURN_IF_ERROR(ReadLinked(reader, selection, [&](const EventBatch& batch, auto /*launches*/) {
    writer.Add(batch, std::max(reader.info().workers[batch.worker].start_ns, selection.from_ns));
    return out.status();
  }));
  writer.Finish(ListLosses(reader.info()), std::max<int64_t>(selection.from_ns, 0));
  return out.status();
}

}  // namespace profctl::trace
