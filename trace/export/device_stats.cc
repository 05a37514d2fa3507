#include "trace/export/device_stats.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "trace/chunk_format.h"
#include "trace/export/labels.h"
#include "trace/export/wire.h"
#include "trace/text.h"

namespace profctl::trace {
namespace {

// Field numbers, from run_metadata.proto.
enum DeviceStepStats : uint8_t { kNodeStats = 2, kThreadNames = 3 };
enum MapEntry : uint8_t { kKey = 1, kValue = 2 };
enum NodeExecStats : uint8_t {
  kNodeName = 1,
  kAllStartMicros = 2,
  kOpEndRelMicros = 4,
  kAllEndRelMicros = 5,
  kTimelineLabel = 8,
  kThreadId = 10,
  kAllStartNanos = 13,
  kOpEndRelNanos = 15,
  kAllEndRelNanos = 16,
};

// A span has five texts: its name three times, its inputs and its thread's name.
constexpr size_t kMaxTextBytes = 56 << 10;
static_assert((5 * kMaxTextBytes) + 1024 < DeviceStatsEncoder::kMaxSpanBytes);

// Cuts valid UTF-8 between characters.
std::string Shorten(std::string text) {
  if (text.size() <= kMaxTextBytes) return text;
  size_t size = kMaxTextBytes;
  while ((text[size] & 0xc0) == 0x80) --size;
  text.resize(size);
  return text + "...";
}

// Timeline reads a label with the pattern `(.*) = (.*)\((.*)\)`, titles the span with the second
// group and splits the third at ", ". So the op follows the last " = ", the inputs follow the last
// "(", and there can be no line end. A no-break space looks the same and does not match.
std::string ToLabelText(std::string_view bytes) {
  std::string text = ToTerminalText(bytes);
  if (text.find("= ") == std::string::npos) return text;
  // The space in front stands for the one that comes before the text in a label.
  return absl::StrReplaceAll(" " + text, {{" = ", " =\u00a0"}}).substr(1);
}

// "cut=end, step=7"
std::string ListInputs(const Event& event) {
  std::string inputs;
  if (event.cut()) absl::StrAppend(&inputs, kCutArg, "=", CutLabel(event));
  for (const Arg& arg : event.args) {
    std::string input = absl::StrCat(arg.key, "=");
    AppendValue(input, arg.value);
    absl::StrAppend(
        &inputs, inputs.empty() ? "" : ", ",
        absl::StrReplaceAll(ToLabelText(input), {{"(", "["}, {")", "]"}, {", ", ",\u00a0"}}));
  }
  return Shorten(std::move(inputs));
}

// What the spans of one name share.
struct NodeText {
  std::string name_field;
  std::string label_start;  // "name = name("
};

NodeText DescribeNode(std::string_view name) {
  NodeText text;
  AppendBytesField(text.name_field, kNodeName, Shorten(ToValidUtf8(name)));
  const std::string op = Shorten(ToLabelText(name));
  text.label_start = absl::StrCat(op, " = ", op, "(");
  return text;
}

// The op starts when the node does, so the op_start fields are zero, which proto3 leaves out.
void AppendNode(std::string& out, const Event& event, const NodeText& text, uint32_t thread_id,
                int64_t zero_wall_ns) {
  const int64_t start_ns = zero_wall_ns + event.start_ns;
  // Rounding the two ends, and not the duration, keeps spans inside and beside the same others.
  const int64_t start_us = start_ns / 1000;
  const int64_t duration_us = ((zero_wall_ns + event.end_ns) / 1000) - start_us;
  const std::string inputs = event.cut() || !event.args.empty() ? ListInputs(event) : "";
  const size_t label_size = text.label_start.size() + inputs.size() + 1;

  char bytes[8 * kMaxFieldBytes];
  char* end = PutVarintField(bytes, kAllStartMicros, start_us);
  end = PutVarintField(end, kOpEndRelMicros, duration_us);
  end = PutVarintField(end, kAllEndRelMicros, duration_us);
  end = PutVarintField(end, kThreadId, thread_id);
  end = PutVarintField(end, kAllStartNanos, start_ns);
  end = PutVarintField(end, kOpEndRelNanos, event.duration_ns());
  end = PutVarintField(end, kAllEndRelNanos, event.duration_ns());
  end = PutBytesHead(end, kTimelineLabel, label_size);
  const std::string_view numbers(bytes, end);

  AppendBytesHead(out, kNodeStats, text.name_field.size() + numbers.size() + label_size);
  absl::StrAppend(&out, text.name_field, numbers, text.label_start, inputs, ")");
}

}  // namespace

std::string DeviceName(const WorkerInfo& worker) {
  std::string name = Shorten(ToTerminalText(worker.Label()));
  std::ranges::replace(name, '/', '_');
  return name;
}

DeviceStatsEncoder::DeviceStatsEncoder(int64_t zero_wall_ns)
    : zero_wall_ns_(std::clamp(zero_wall_ns, -2 * kMaxTimeNs, 2 * kMaxTimeNs)) {}

absl::Status DeviceStatsEncoder::Encode(
    const EventBatch& batch, size_t run_bytes,
    absl::FunctionRef<absl::Status(std::string_view fields)> take) {
  std::vector<NodeText> texts(batch.names.size());
  std::string run;
  for (const Event& event : batch.events) {
    const Name& name = batch.names[event.name];
    if (IsInstant(name.kind)) continue;
    NodeText& text = texts[event.name];
    if (text.name_field.empty()) text = DescribeNode(name.text);
    const uint32_t thread_id = UseThread(batch.tracks[event.track], run);
    AppendNode(run, event, text, thread_id, zero_wall_ns_);
    if (run.size() <= run_bytes) continue;
    if (absl::Status taken = take(run); !taken.ok()) return taken;
    run.clear();
  }
  return run.empty() ? absl::OkStatus() : take(run);
}

uint32_t DeviceStatsEncoder::UseThread(const Track& track, std::string& out) {
  Thread& thread = threads_[track.id];
  if (thread.id == 0) thread.id = threads_.size();
  if (thread.named_in_round != round_) {
    thread.named_in_round = round_;
    std::string entry;
    AppendVarintField(entry, kKey, thread.id);
    AppendBytesField(entry, kValue, Shorten(ToValidUtf8(TrackLabel(track))));
    AppendBytesField(out, kThreadNames, entry);
  }
  return thread.id;
}

}  // namespace profctl::trace
