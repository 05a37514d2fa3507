#include "convert/export/tensorflow/device_stats.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/encoding/wire.h"
#include "convert/export/tensorflow/node_detail.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/op_keys.h"
#include "trace/stats/durations.h"
#include "trace/stats/op_detail.h"

namespace profctl::trace {
namespace {

// Field numbers, from run_metadata.proto.
enum DeviceStepStats : uint8_t { kNodeStats = 2, kThreadNames = 3 };
enum MapEntry : uint8_t { kKey = 1, kValue = 2 };
enum NodeExecStats : uint8_t {
  kNodeName = 1,
  kAllStartMicros = 2,
  kOpStartRelMicros = 3,
  kOpEndRelMicros = 4,
  kAllEndRelMicros = 5,
  kTimelineLabel = 8,
  kScheduledMicros = 9,
  kThreadId = 10,
  kAllStartNanos = 13,
  kOpStartRelNanos = 14,
  kOpEndRelNanos = 15,
  kAllEndRelNanos = 16,
  kScheduledNanos = 17,
};

// A span has five texts: its name three times, its inputs and its thread's name.
constexpr size_t kMaxTextBytes = 56 << 10;
static_assert((5 * kMaxTextBytes) + (2 * kMaxNodeDetailBytes) + 1024 <
              DeviceStatsEncoder::kMaxSpanBytes);

std::string Shorten(std::string text) { return CutText(std::move(text), kMaxTextBytes); }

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

// Returns the end. Without a compute part the op_start fields are zero, which proto3 leaves out.
char* PutTimes(char* out, const Event& event, const OpDetail& detail, int64_t zero_wall_ns) {
  const int64_t start_ns = zero_wall_ns + event.start_ns;
  // Rounding the two ends, and not the duration, keeps spans inside and beside the same others.
  const auto micros_after_start = [start_ns](int64_t ns) {
    return ((start_ns + ns) / 1000) - (start_ns / 1000);
  };
  const int64_t duration_ns = event.duration_ns();
  const int64_t op_start_ns =
      std::clamp<int64_t>(detail.compute_start_ns.value_or(0), 0, duration_ns);
  const int64_t op_end_ns =
      std::clamp(detail.compute_end_ns.value_or(duration_ns), op_start_ns, duration_ns);

  out = PutVarintField(out, kAllStartMicros, start_ns / 1000);
  out = PutVarintField(out, kOpEndRelMicros, micros_after_start(op_end_ns));
  out = PutVarintField(out, kAllEndRelMicros, micros_after_start(duration_ns));
  out = PutVarintField(out, kAllStartNanos, start_ns);
  out = PutVarintField(out, kOpEndRelNanos, op_end_ns);
  out = PutVarintField(out, kAllEndRelNanos, duration_ns);
  if (op_start_ns > 0) {
    out = PutVarintField(out, kOpStartRelMicros, micros_after_start(op_start_ns));
    out = PutVarintField(out, kOpStartRelNanos, op_start_ns);
  }
  if (detail.scheduled_ns) {
    const int64_t scheduled_ns = SaturatingAdd(start_ns, *detail.scheduled_ns);
    out = PutVarintField(out, kScheduledMicros, scheduled_ns / 1000);
    out = PutVarintField(out, kScheduledNanos, scheduled_ns);
  }
  return out;
}

void AppendNode(std::string& out, const Event& event, const NodeText& text, uint32_t thread_id,
                std::span<const AllocatorUse> memory, int64_t zero_wall_ns) {
  OpDetail detail;
  std::string messages;
  if (!event.args.empty()) {
    detail = ReadOpDetail(event.args);
    AppendTensors(messages, detail);
  }
  AppendMemory(messages, memory, zero_wall_ns);
  // An imported node keeps its own label, where that has the form that Timeline reads.
  const std::string_view own = event.args.Find<std::string_view>(kLabelArg).value_or("");
  const bool keeps = own.ends_with(')') && own.find(" = ") != std::string_view::npos;
  const std::string_view label_start = keeps ? std::string_view() : text.label_start;
  std::string inputs;
  if (keeps) {
    inputs = Shorten(ToValidUtf8(own.substr(0, own.size() - 1)));
  } else if (event.cut() || !event.args.empty()) {
    inputs = ListInputs(event);
  }
  const size_t label_size = label_start.size() + inputs.size() + 1;

  char bytes[12 * kMaxFieldBytes];
  char* end = PutTimes(bytes, event, detail, zero_wall_ns);
  end = PutVarintField(end, kThreadId, thread_id);
  end = PutBytesHead(end, kTimelineLabel, label_size);
  const std::string_view numbers(bytes, end);

  AppendBytesHead(out, kNodeStats,
                  text.name_field.size() + numbers.size() + label_size + messages.size());
  absl::StrAppend(&out, text.name_field, numbers, label_start, inputs, ")", messages);
}

}  // namespace

std::string DeviceName(const WorkerInfo& worker) {
  std::string name = Shorten(ToTerminalText(worker.Label()));
  std::ranges::replace(name, '/', '_');
  return name;
}

DeviceStatsEncoder::DeviceStatsEncoder(int64_t zero_wall_ns, const FreeIndex* frees)
    : zero_wall_ns_(std::clamp(zero_wall_ns, -2 * kMaxTimeNs, 2 * kMaxTimeNs)), memory_(frees) {}

absl::Status DeviceStatsEncoder::Encode(
    const EventBatch& batch, size_t run_bytes,
    absl::FunctionRef<absl::Status(std::string_view fields)> take) {
  std::vector<NodeText> texts(batch.names.size());
  std::string run;
  for (const Event& event : batch.events) {
    const Name& name = batch.names[event.name];
    if (name.kind == Kind::kAllocation) memory_.Add(batch, event);
    if (IsInstant(name.kind)) continue;
    NodeText& text = texts[event.name];
    if (text.name_field.empty()) text = DescribeNode(name.text);
    const uint32_t thread_id = UseThread(batch.tracks[event.track], run);
    AppendNode(run, event, text, thread_id, memory_.Take(batch, event), zero_wall_ns_);
    if (run.size() <= run_bytes) continue;
    RETURN_IF_ERROR(take(run));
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
