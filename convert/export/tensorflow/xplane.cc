#include "convert/export/tensorflow/xplane.h"

#include <algorithm>
#include <cstring>
#include <variant>

#include "absl/strings/str_cat.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/encoding/wire.h"
#include "trace/model/gpu.h"

namespace profctl::trace::xspace {
namespace {

// Field numbers, from xspace.proto. A plane, a line and an entry of a table start alike.
enum Common : uint8_t { kId = 1, kName = 2 };
enum XSpace : uint8_t { kPlanes = 1 };
enum XPlane : uint8_t { kLines = 3, kEventMetadata = 4, kStatMetadata = 5, kPlaneStats = 6 };
enum XLine : uint8_t { kEvents = 4 };
enum XEvent : uint8_t { kOffsetPs = 2, kDurationPs = 3, kEventStats = 4 };
enum XStat : uint8_t { kDouble = 2, kUint64 = 3, kInt64 = 4, kString = 5 };
enum XEventMetadata : uint8_t { kNameStats = 5 };
enum MapEntry : uint8_t { kKey = 1, kValue = 2 };

// Readers keep a line's id in 32 bits. No thread id is as high as this.
constexpr uint32_t kFirstSpareLineId = 1U << 30;
// What it takes to keep an entry of a table, and a line.
constexpr size_t kEntryFootprint = 128;
constexpr size_t kLineFootprint = 288;
// Past this, names are forgotten, and one that comes again gets a second entry.
constexpr size_t kMaxRemembered = 2 << 20;

uint64_t FieldSize(uint64_t bytes) {
  char head[kMaxFieldBytes];
  return PutBytesHead(head, 1, bytes) - head + bytes;
}

char* Put(char* out, std::string_view bytes) { return std::ranges::copy(bytes, out).out; }

uint64_t ToPs(int64_t ns) { return std::clamp<int64_t>(ns, 0, kMaxOffsetNs) * 1000; }

void AppendStatValue(std::string& out, int64_t value) { AppendVarintField(out, kInt64, value); }
void AppendStatValue(std::string& out, uint64_t value) { AppendVarintField(out, kUint64, value); }
void AppendStatValue(std::string& out, double value) { AppendDoubleField(out, kDouble, value); }
void AppendStatValue(std::string& out, bool value) { AppendStatValue(out, int64_t{value}); }
void AppendStatValue(std::string& out, std::string_view value) {
  AppendBytesField(out, kString, ToNulFreeText(value));
}

std::string Named(uint64_t id, std::string_view name) {
  std::string fields;
  AppendVarintField(fields, kId, id);
  AppendBytesField(fields, kName, ToNulFreeText(name));
  return fields;
}

void AppendEntry(std::string& out, uint32_t table, uint64_t id, std::string_view value) {
  std::string entry;
  AppendVarintField(entry, kKey, id);
  AppendBytesField(entry, kValue, value);
  AppendBytesField(out, table, entry);
}

// The first of a line's events, from `start` on, that does not begin before `offset_ps`.
uint64_t SkipEarlier(const Plane::Line& line, uint64_t start, uint64_t offset_ps) {
  while (start < line.written) {
    ByteReader events({line.events + start, line.written - start});
    events.Byte();
    ByteReader event(events.Sized());
    event.Byte();
    event.Varint();
    event.Byte();
    if (event.Varint() >= offset_ps) break;
    start = line.written - events.rest().size();
  }
  return start;
}

}  // namespace

void Plane::SetName(int64_t id, std::string_view name) { head_ = Named(id, name); }

void Plane::AddStat(const Arg& stat) {
  ++owner_;
  AppendStat(stats_, kPlaneStats, stat);
  stats_ += new_entries_;
  new_entries_.clear();
}

Plane::Line& Plane::FindLine(uint64_t track_id, uint32_t id,
                             const std::function<std::string()>& name) {
  const auto [entry, added] = lines_.try_emplace(track_id);
  if (added) {
    for (uint32_t spare = kFirstSpareLineId + lines_.size();
         id == 0 || !line_ids_.insert(id).second;) {
      id = spare++;
    }
    entry->second.head = Named(id, name());
    footprint_ += kLineFootprint + (3 * entry->second.head.size());
  }
  return entry->second;
}

void Plane::Remember(std::string_view key) {
  remembered_ += kEntryFootprint + key.size();
  most_remembered_ = std::max(most_remembered_, remembered_);
}

void Plane::Forget() {
  names_.clear();
  stat_names_.clear();
  remembered_ = 0;
}

uint64_t Plane::FindName(const Name& name) {
  std::string key(1, static_cast<char>(name.kind));
  key += name.text;
  const auto [entry, added] = names_.try_emplace(key, last_name_id_ + 1);
  if (!added) return entry->second;
  Remember(key);
  const uint64_t id = ++last_name_id_;
  std::string fields = Named(id, name.text);
  if (name.kind != Kind::kSpan) {
    ++owner_;
    AppendStat(fields, kNameStats, {"profctl_kind", KindName(name.kind)});
  }
  AppendEntry(new_entries_, kEventMetadata, id, fields);
  return id;
}

Plane::StatName& Plane::FindStat(std::string_view key) {
  if (const auto found = stat_names_.find(key); found != stat_names_.end()) return found->second;
  Remember(key);
  const uint64_t id = ++last_stat_id_;
  AppendEntry(new_entries_, kStatMetadata, id, Named(id, key));
  return stat_names_.emplace(key, StatName{id}).first->second;
}

void Plane::AppendStat(std::string& out, uint32_t field, const Arg& stat) {
  // Readers keep stats by name, so the second `n` becomes `n#2`.
  StatName* name = &FindStat(stat.key);
  for (std::string key; name->owner == owner_; name = &FindStat(key)) {
    key = absl::StrCat(key.empty() ? stat.key : key, "#", ++name->uses);
  }
  name->owner = owner_;
  name->uses = 1;
  stat_.clear();
  AppendVarintField(stat_, kId, name->id);
  std::visit([this](auto value) { AppendStatValue(stat_, value); }, stat.value);
  AppendBytesField(out, field, stat_);
}

void Plane::Encode(uint64_t name_id, Kind kind, const Event& event) {
  if (remembered_ > kMaxRemembered) Forget();
  ++owner_;
  char bytes[3 * kMaxFieldBytes];
  char* end = PutVarintField(bytes, kId, name_id);
  end = PutVarintField(end, kOffsetPs, ToPs(event.start_ns));
  end = PutVarintField(end, kDurationPs, ToPs(event.duration_ns()));
  event_.assign(bytes, end - bytes);

  const auto add = [this](const Arg& stat) { AppendStat(event_, kEventStats, stat); };
  if (event.cut()) add({kCutArg, CutLabel(event)});
  if (event.preempted_ns > 0) add({kPreemptedArg, event.preempted_ns});
  if (event.blocked_ns > 0) add({kBlockedArg, event.blocked_ns});
  // TensorFlow's mark of a root: its tools group everything inside one into a step.
  if (kind == Kind::kStep) add({"_r", int64_t{1}});
  for (Arg arg : event.args) {
    if (kind == Kind::kStep && arg.key == kStepArg) arg.key = "step_num";
    if (CategoryOf(kind) == kGpuCategory && arg.key == kCorrelationArg) arg.key = "correlation_id";
    add(arg);
  }
}

void Plane::Measure(Line& line, uint64_t name_id, Kind kind, const Event& event) {
  Encode(name_id, kind, event);
  const uint64_t bytes = FieldSize(event_.size());
  line.event_bytes += bytes;
  table_bytes_ += new_entries_.size();
  footprint_ += bytes + new_entries_.size();
  new_entries_.clear();
  // There is at most one run for each depth.
  if (const size_t had = line.runs.capacity(); event.depth >= had) {
    line.runs.reserve(event.depth + 1);
    footprint_ += (line.runs.capacity() - had) * sizeof(Line::Run);
  }
}

uint64_t Plane::BodySize() const {
  uint64_t bytes = head_.size() + table_bytes_ + stats_.size();
  for (const auto& [id, line] : lines_) bytes += FieldSize(line.head.size() + line.event_bytes);
  return bytes;
}

uint64_t Plane::size() const { return FieldSize(BodySize()); }

char* Plane::Place(char* out) {
  out = Put(PutBytesHead(out, kPlanes, BodySize()), head_);
  for (auto& [id, line] : lines_) {
    line.events = Put(PutBytesHead(out, kLines, line.head.size() + line.event_bytes), line.head);
    out = line.events + line.event_bytes;
  }
  // The second reading makes the tables again, just as the first did.
  Forget();
  last_name_id_ = last_stat_id_ = 0;
  tables_ = out;
  return Put(out + table_bytes_, stats_);
}

// Events come as they end, and readers want them as they start, the outer one first. So each goes
// in before the deeper ones that came last, but after any of those whose own parent was lost.
bool Plane::Write(Line& line, uint64_t name_id, Kind kind, const Event& event) {
  Encode(name_id, kind, event);
  const uint64_t bytes = FieldSize(event_.size());
  if (bytes > line.event_bytes - line.written) return false;
  if (new_entries_.size() > table_bytes_ - tables_written_) return false;
  Put(tables_ + tables_written_, new_entries_);
  tables_written_ += new_entries_.size();
  new_entries_.clear();

  uint64_t start = line.written;
  for (; !line.runs.empty() && line.runs.back().depth > event.depth; line.runs.pop_back()) {
    start = line.runs.back().start;
  }
  if (line.runs.empty() || line.runs.back().depth < event.depth) {
    line.runs.push_back({event.depth, start});
  }
  start = SkipEarlier(line, start, ToPs(event.start_ns));
  char* const out = line.events + start;
  std::memmove(out + bytes, out, line.written - start);
  Put(PutBytesHead(out, kEvents, event_.size()), event_);
  line.written += bytes;
  return true;
}

bool Plane::IsWhole() const {
  return tables_written_ == table_bytes_ && std::ranges::all_of(lines_, [](const auto& entry) {
           return entry.second.written == entry.second.event_bytes;
         });
}

}  // namespace profctl::trace::xspace
