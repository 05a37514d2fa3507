#include "convert/import/tensorflow/xplane.h"

#include <bit>
#include <variant>

#include "absl/strings/numbers.h"
#include "convert/import/tensorflow/fields.h"

namespace profctl::trace {
namespace {

// Field numbers, from xspace.proto.
enum PlaneField : uint8_t {
  kId = 1,  // A line and metadata use these two numbers too.
  kName = 2,
  kLines = 3,
  kEventMetadata = 4,
  kStatMetadata = 5,
  kPlaneStats = 6,
};
enum LineField : uint8_t { kTimestampNs = 3, kEvents = 4, kDisplayName = 11 };
enum EventField : uint8_t {
  kMetadataId = 1,  // A stat uses this number too.
  kOffsetPs = 2,
  kDurationPs = 3,
  kEventStats = 4,
  kNumOccurrences = 5,
};
enum StatField : uint8_t { kDouble = 2, kUint64 = 3, kInt64 = 4, kStr = 5, kBytes = 6, kRef = 7 };
enum MetadataField : uint8_t { kShortName = 4, kSharedStats = 5 };
enum MapEntry : uint8_t { kKey = 1, kValue = 2 };

constexpr FieldShape kEventShape[] = {
    {kMetadataId}, {kOffsetPs}, {kDurationPs}, {kEventStats, true}};
constexpr FieldShape kLineShape[] = {
    {kId}, {kName, true}, {kTimestampNs}, {kEvents, true, kEventShape}};
constexpr FieldShape kEntryShape[] = {{kKey}, {kValue, true}};
constexpr FieldShape kPlaneShape[] = {{kId},
                                      {kName, true},
                                      {kLines, true, kLineShape},
                                      {kEventMetadata, true, kEntryShape},
                                      {kStatMetadata, true, kEntryShape},
                                      {kPlaneStats, true}};
constexpr FieldShape kSpaceShape[] = {{1, true, kPlaneShape}, {2, true}, {3, true}, {4, true}};

}  // namespace

bool BeginsXSpace(std::string_view leading) {
  if (!HasShape(leading, kSpaceShape)) return false;
  for (Fields fields(leading); const Field* field = fields.Next();) {
    if (field->number != 1) continue;
    const std::string_view name = XPlane::NameOf(field->bytes);
    if (name.starts_with('/') || name == "Task Environment") return true;
    if (FindField(FindField(field->bytes, kLines).bytes, kEvents).sized) return true;
  }
  return false;
}

std::optional<int64_t> XStats::Integer(std::string_view name) const {
  for (const auto& [key, value] : all) {
    if (key != name) continue;
    if (const auto* number = std::get_if<int64_t>(&value)) return *number;
    if (const auto* number = std::get_if<uint64_t>(&value)) return static_cast<int64_t>(*number);
    const auto* text = std::get_if<std::string_view>(&value);
    if (int64_t number = 0; text != nullptr && absl::SimpleAtoi(*text, &number)) return number;
  }
  return std::nullopt;
}

std::optional<std::string_view> XStats::Text(std::string_view name) const {
  for (const auto& [key, value] : all) {
    const auto* text = std::get_if<std::string_view>(&value);
    if (text != nullptr && key == name) return *text;
  }
  return std::nullopt;
}

std::string_view XPlane::NameOf(std::string_view bytes) {
  for (Fields fields(bytes); const Field* field = fields.Next();) {
    if (field->number == kName) return field->bytes;
  }
  return "";
}

XPlane::XPlane(std::string_view bytes, Conversion& conversion)
    : bytes_(bytes), conversion_(conversion), name_(NameOf(bytes)) {
  std::vector<std::string_view> stats;
  Fields fields(bytes);
  while (const Field* field = fields.Next()) {
    if (!conversion.Advance(field->bytes.size())) return;
    if (field->cut) break;
    if (field->number == kId) id_ = field->integer();
    if (field->number == kEventMetadata) AddEventType(field->bytes);
    if (field->number == kStatMetadata) {
      stat_names_[FindField(field->bytes, kKey).value] =
          NameOf(FindField(field->bytes, kValue).bytes);
    }
    if (field->number == kPlaneStats && stats.size() < kMaxStats) stats.push_back(field->bytes);
    if (event_types_.size() > kMaxNames || stat_names_.size() > kMaxNames) {
      conversion.Exceed(kMaxNames, "names in one plane");
    }
  }
  if (!fields.whole()) conversion.Drop("the rest of planes that are cut or corrupt");
  for (const std::string_view stat : stats) AddStat(stat, stats_);
}

void XPlane::AddEventType(std::string_view entry) {
  const std::string_view metadata = FindField(entry, kValue).bytes;
  EventType type{NameOf(metadata)};
  if (type.name.empty()) type.name = FindField(metadata, kShortName).bytes;
  if (FindField(metadata, kSharedStats).sized) type.with_stats = metadata;
  event_types_[FindField(entry, kKey).value] = type;
}

void XPlane::AddStat(std::string_view bytes, XStats& stats) const {
  const auto look_up = [this](uint64_t id) {
    const auto found = stat_names_.find(id);
    return found == stat_names_.end() ? std::string_view() : found->second;
  };
  uint64_t id = 0;
  std::optional<ArgValue> value;
  for (Fields fields(bytes); const Field* field = fields.Next();) {
    if (field->number == kMetadataId) id = field->value;
    if (field->number == kDouble) value = std::bit_cast<double>(field->value);
    if (field->number == kUint64) value = field->value;
    if (field->number == kInt64) value = field->integer();
    if (field->number == kStr) value = field->bytes;
    if (field->number == kRef) value = look_up(field->value);
    if (field->number == kBytes) value = std::string_view("[binary]");
  }
  if (const std::string_view name = look_up(id); value && !name.empty()) {
    stats.all.push_back({name, *value});
  } else {
    conversion_.Skip("stats without a name or a value");
  }
}

void XPlane::VisitLines(absl::FunctionRef<void(const XLine&)> visit) const {
  for (Fields lines(bytes_); const Field* found = lines.Next();) {
    if (found->number != kLines) continue;
    XLine line{.bytes = found->bytes};
    Fields fields(line.bytes);
    while (const Field* field = fields.Next()) {
      if (!conversion_.Advance(field->bytes.size())) return;
      if (field->number == kId) line.id = field->integer();
      if (field->number == kTimestampNs) line.timestamp_ns = field->integer();
      if (field->number == kName || (field->number == kDisplayName && line.name.empty())) {
        line.name = field->bytes;
      }
    }
    if (!fields.whole()) conversion_.Drop("the rest of lines that are cut or corrupt");
    visit(line);
  }
}

bool XPlane::ReadEvent(std::string_view bytes, XEvent& event) const {
  event.name.reset();
  event.offset_ps = event.duration_ps = 0;
  event.aggregated = false;
  event.stats.all.clear();
  const auto add_stat = [&](std::string_view stat) {
    event.stats.all.size() < kMaxStats ? AddStat(stat, event.stats)
                                       : conversion_.Skip("stats past 1,024 in one event");
  };
  uint64_t id = 0;
  Fields fields(bytes);
  while (const Field* field = fields.Next()) {
    if (field->number == kMetadataId) id = field->value;
    if (field->number == kOffsetPs) event.offset_ps = field->integer();
    if (field->number == kDurationPs) event.duration_ps = field->integer();
    if (field->number == kNumOccurrences) event.aggregated = true;
    if (field->number == kEventStats) add_stat(field->bytes);
  }
  if (const auto type = event_types_.find(id); type != event_types_.end()) {
    event.name = type->second.name;
    // They are read again for each event, so there must be a bound on the work.
    Fields shared(type->second.with_stats);
    for (size_t i = 0; i < kMaxStats; ++i) {
      const Field* field = shared.Next();
      if (field == nullptr) break;
      if (field->number == kSharedStats) add_stat(field->bytes);
    }
  }
  return fields.whole();
}

void XPlane::VisitEvents(const XLine& line, absl::FunctionRef<void(const XEvent&)> visit) const {
  XEvent event;
  for (Fields fields(line.bytes); const Field* field = fields.Next();) {
    if (!conversion_.Advance(field->bytes.size())) return;
    if (field->number != kEvents) continue;
    if (!field->cut && ReadEvent(field->bytes, event)) {
      visit(event);
    } else {
      conversion_.Drop("malformed events");
    }
  }
}

}  // namespace profctl::trace
