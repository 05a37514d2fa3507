// Perfetto's protobuf trace: track events on one packet sequence.

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "trace/export/distinct_args.h"
#include "trace/export/formats.h"
#include "trace/export/labels.h"
#include "trace/export/perfetto_packets.h"
#include "trace/export/timeline_tracks.h"
#include "trace/export/wire.h"

namespace profctl::trace {
namespace {

// The field numbers and values of Perfetto's schema, by message.
enum TracePacket : uint8_t {
  kTimestamp = 8,
  kSequenceId = 10,
  kTrackEvent = 11,
  kInternedData = 12,
  kSequenceFlags = 13,
  kTrackDescriptor = 60,
};
enum SequenceFlags : uint8_t { kStateCleared = 1, kNeedsState = 2 };
enum TrackDescriptor : uint8_t {
  kUuid = 1,
  kTrackName = 2,
  kProcess = 3,
  kThread = 4,
  kParentUuid = 5,
  kCounter = 8,
};
enum ProcessDescriptor : uint8_t { kPid = 1, kProcessName = 6, kProcessLabels = 8 };
enum ThreadDescriptor : uint8_t { kThreadPid = 1, kTid = 2, kThreadName = 5 };
enum TrackEvent : uint8_t {
  kCategoryIids = 3,
  kDebugAnnotations = 4,
  kType = 9,
  kNameIid = 10,
  kTrackUuid = 11,
  kCategories = 22,
  kName = 23,
  kDoubleCounterValue = 44,
};
enum EventType : uint8_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounterValue = 4 };
enum DebugAnnotation : uint8_t {
  kBoolValue = 2,
  kUintValue = 3,
  kIntValue = 4,
  kDoubleValue = 5,
  kStringValue = 6,
  kAnnotationName = 10,
};
enum InternedData : uint8_t { kEventCategories = 1, kEventNames = 2 };
enum InternedEntry : uint8_t { kIid = 1, kInternedText = 2 };

constexpr uint32_t kSequence = 1;

// A worker's track has its pid as uuid, and a thread's or lane's its tid. The others lie above.
constexpr uint64_t kLossUuid = uint64_t{1} << 62;
constexpr uint64_t kCounterUuidBit = uint64_t{1} << 63;

// Past either limit, names and counters are forgotten and described again when next used.
constexpr size_t kMaxRemembered = 1 << 15;
constexpr size_t kMaxRememberedBytes = 4 << 20;

constexpr uint64_t CategoryIid(Kind kind) { return static_cast<uint64_t>(kind) + 1; }

// Computed from the name, so that a counter keeps its track after it has been forgotten.
uint64_t CounterUuid(size_t worker, std::string_view name) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  return (std::hash<std::string_view>()(name) + (worker * kOddMultiplier)) | kCounterUuidBit;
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

// Makes the packet of one track event at a time.
class EventPacket {
 public:
  struct Fields {
    EventType type;
    int64_t time_ns;
    uint64_t track_uuid;
    uint64_t name_iid = 0;  // With 0, the packet uses nothing interned.
    Kind kind = Kind::kSpan;
    std::string_view others;  // More fields of the TrackEvent, encoded.
  };

  // The result is valid until the next call.
  std::string_view Encode(const Fields& fields) {
    const size_t room = (10 * kMaxFieldBytes) + fields.others.size();
    if (bytes_.size() < room) bytes_.resize(room);
    // The heads hold sizes, so they come last, each in front of what it measures.
    char* start = bytes_.data() + (2 * kMaxFieldBytes);
    char* end = PutVarintField(start, kType, fields.type);
    end = PutVarintField(end, kTrackUuid, fields.track_uuid);
    if (fields.name_iid != 0) {
      end = PutVarintField(end, kCategoryIids, CategoryIid(fields.kind));
      end = PutVarintField(end, kNameIid, fields.name_iid);
    }
    end += fields.others.copy(end, fields.others.size());
    start = PutHeadBefore(start, kTrackEvent, end - start);
    end = PutVarintField(end, kSequenceId, kSequence);
    if (fields.name_iid != 0) end = PutVarintField(end, kSequenceFlags, kNeedsState);
    end = PutVarintField(end, kTimestamp, fields.time_ns);
    return {PutHeadBefore(start, kPerfettoPacketField, end - start), end};
  }

 private:
  // For a field numbered below 16, whose tag is one byte. Returns the new start.
  static char* PutHeadBefore(char* start, uint32_t field, uint64_t size) {
    start -= 2;
    for (uint64_t rest = size >> 7; rest > 0; rest >>= 7) --start;
    PutBytesHead(start, field, size);
    return start;
  }

  std::string bytes_;
};

class PerfettoWriter {
 public:
  PerfettoWriter(const CaptureInfo& info, const Selection& selection, ExportStream& out)
      : packets_(out), tracks_(info.workers.size()) {
    ClearState();
    for (size_t i = 0; i < info.workers.size(); ++i) {
      if (selection.Includes(i)) DescribeWorker(i, info.workers[i]);
    }
  }

  void Add(const EventBatch& batch) {
    if (name_iids_.size() + counters_.size() > kMaxRemembered ||
        name_bytes_ > kMaxRememberedBytes) {
      ClearState();
    }
    tracks_.StartBatch(batch);
    batch_iids_.assign(batch.names.size(), 0);
    for (const Event& event : batch.events) {
      if (batch.names[event.name].kind == Kind::kCounter) {
        AddCounterValue(batch, event);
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
      // Apart, because instants at one time are stacked, and a stack's depth is limited.
      packets_.Write(begin_.Encode(
          {.type = kInstant, .time_ns = start_ns++, .track_uuid = kLossUuid, .others = fields}));
    }
    packets_.Finish();
  }

 private:
  void AddSlice(const EventBatch& batch, const Event& event) {
    const Name& name = batch.names[event.name];
    TimelineTrack& track = tracks_.Find(event, [&](const Track& added, uint64_t tid) {
      DescribeThreadOrLane(batch.worker, added, tid);
    });
    fields_.clear();
    uint64_t name_iid = 0;
    if (event.starts_with_parent) {
      // The packet is held back, perhaps until the interned names have been forgotten.
      AppendBytesField(fields_, kCategories, KindName(name.kind));
      AppendBytesField(fields_, kName, ToNulFreeText(name.text));
    } else {
      if (batch_iids_[event.name] == 0) batch_iids_[event.name] = Intern(name.text);
      name_iid = batch_iids_[event.name];
    }
    if (event.cut() || !event.args.empty()) {
      args_.Clear();
      if (event.cut()) args_.Add({kCutArg, CutLabel(event)});
      args_.Add(event.args);
      for (const DistinctArgs::Entry& arg : args_.entries()) AppendAnnotation(fields_, arg);
    }
    const bool instant = IsInstant(name.kind);
    track.Add(event,
              begin_.Encode({instant ? kInstant : kBegin, event.start_ns, track.tid(), name_iid,
                             name.kind, fields_}),
              instant ? "" : end_.Encode({kEnd, event.end_ns, track.tid()}),
              [this](std::string_view packets) { packets_.Write(packets); });
  }

  void AddCounterValue(const EventBatch& batch, const Event& event) {
    const std::string_view name = batch.names[event.name].text;
    const uint64_t uuid = CounterUuid(batch.worker, name);
    if (counters_.insert(uuid).second) {
      std::string fields;
      AppendVarintField(fields, kParentUuid, TimelinePid(batch.worker));
      AppendBytesField(fields, kTrackName, ToNulFreeText(name));
      AppendBytesField(fields, kCounter, "");
      DescribeTrack(uuid, fields);
    }
    fields_.clear();
    AppendDoubleField(fields_, kDoubleCounterValue,
                      event.args.Find<double>(kValueArg).value_or(std::nan("")));
    packets_.Write(begin_.Encode(
        {.type = kCounterValue, .time_ns = event.start_ns, .track_uuid = uuid, .others = fields_}));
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
  absl::flat_hash_map<std::string, uint64_t> name_iids_;
  size_t name_bytes_ = 0;
  absl::flat_hash_set<uint64_t> counters_;  // The uuids of those described.
  std::vector<uint64_t> batch_iids_;        // By index into the batch's names. 0 until used.

  // Reused from event to event.
  DistinctArgs args_;
  std::string fields_;
  EventPacket begin_;
  EventPacket end_;
};

}  // namespace

absl::Status WritePerfetto(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  PerfettoWriter writer(reader.info(), selection, out);
  absl::Status read = reader.Read(selection, [&](const EventBatch& batch) {
    writer.Add(batch);
    return out.status();
  });
  if (!read.ok()) return read;
  writer.Finish(ListLosses(reader.info()), std::max<int64_t>(selection.from_ns, 0));
  return out.status();
}

}  // namespace profctl::trace
