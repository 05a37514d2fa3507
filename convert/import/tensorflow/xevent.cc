#include "convert/import/tensorflow/xevent.h"

#include <algorithm>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "trace/model/op_keys.h"

namespace profctl::trace {
namespace {

constexpr std::string_view kStepStat = "step_num";
constexpr std::string_view kCorrelationStat = "correlation_id";
// A stat may refer to one long text again and again.
constexpr size_t kMaxStatTextBytes = 4 << 10;

constexpr std::string_view kXlaCollectives[] = {"all-reduce",         "all-gather",
                                                "all-to-all",         "reduce-scatter",
                                                "collective-permute", "collective-broadcast"};
constexpr std::string_view kTensorFlowCollectives[] = {"CollectiveReduce", "CollectiveGather",
                                                       "CollectiveAllToAll", "CollectiveBcast"};

void Append(std::string& args, Arg arg) {
  // Past this the builder cuts them, and counts that.
  if (args.size() > ChunkBuilder::kMaxArgsBytes) return;
  arg.key = arg.key.substr(0, kMaxStatTextBytes);
  if (const auto* text = std::get_if<std::string_view>(&arg.value);
      text != nullptr && text->size() > kMaxStatTextBytes) {
    return AppendArg(args, {arg.key, absl::StrCat(text->substr(0, kMaxStatTextBytes), "...")});
  }
  AppendArg(args, arg);
}

// "(float[64,128];int32[])"
bool AppendShapes(std::string& args, std::string_view shapes) {
  if (shapes.size() > kMaxStatTextBytes || !absl::ConsumePrefix(&shapes, "(") ||
      !absl::ConsumeSuffix(&shapes, ")")) {
    return false;
  }
  for (const std::string_view tensor : absl::StrSplit(shapes, ';', absl::SkipEmpty())) {
    const size_t open = std::min(tensor.find('['), tensor.size());
    Append(args,
           {kInputArg, absl::StrCat(ElementType(tensor.substr(0, open)), tensor.substr(open))});
  }
  return true;
}

void AppendStats(std::string& args, const XStats& stats) {
  for (const Arg& stat : stats.all) {
    const auto* text = std::get_if<std::string_view>(&stat.value);
    if (stat.key == "shape" && text != nullptr && AppendShapes(args, *text)) continue;
    if (stat.key != kCorrelationStat) Append(args, stat);
  }
  if (const auto id = stats.Integer(kCorrelationStat)) Append(args, {kCorrelationArg, *id});
}

// From "regs:32 grid:1,1,1 block:64,1,1". Empty if it is not there.
std::string_view Detail(std::string_view details, std::string_view key) {
  for (std::string_view word : absl::StrSplit(details.substr(0, kMaxStatTextBytes), ' ')) {
    if (absl::ConsumePrefix(&word, key) && absl::ConsumePrefix(&word, ":")) return word;
  }
  return "";
}

std::optional<Name> ReadAllocation(const XEvent& event, std::string& args) {
  const bool frees = event.name == "MemoryDeallocation";
  if (!frees && event.name != "MemoryAllocation") return std::nullopt;
  const std::optional<std::string_view> allocator = event.stats.Text("allocator_name");
  const std::optional<int64_t> bytes = event.stats.Integer("allocation_bytes");
  if (!allocator || !bytes || *bytes < 0) return std::nullopt;
  Append(args, {kBytesArg, frees ? -*bytes : *bytes});
  Append(args, {kAddressArg, static_cast<uint64_t>(event.stats.Integer("addr").value_or(0))});
  Append(args, {kInUseArg, event.stats.Integer("bytes_allocated").value_or(0)});
  return Name{Kind::kAllocation, *allocator};
}

}  // namespace

Name ReadHostEvent(const XEvent& event, std::string& args) {
  if (const std::optional<Name> allocation = ReadAllocation(event, args)) return *allocation;
  Name name{Kind::kSpan, event.name.value_or("")};
  if (const std::optional<int64_t> step = event.stats.Integer(kStepStat)) {
    name.kind = Kind::kStep;
    Append(args, {kStepArg, *step});
  } else if (event.stats.Integer(kCorrelationStat)) {
    name.kind = Kind::kGpuCall;
  } else if (name.text.starts_with("NVTX:")) {
    name.kind = Kind::kNvtxRange;
  }
  AppendStats(args, event.stats);
  return name;
}

Name ReadStreamEvent(const XEvent& event, const GpuStream& stream, std::string& args) {
  Name name{Kind::kGpuKernel, event.name.value_or("")};
  Append(args, {kDeviceArg, int64_t{stream.device}});
  Append(args, {kStreamArg, int64_t{stream.stream}});
  const std::optional<std::string_view> kernel = event.stats.Text("kernel_details");
  const std::optional<std::string_view> copy = event.stats.Text("memcpy_details");
  const std::optional<std::string_view> set = event.stats.Text("memset_details");
  if (kernel) {
    for (const std::string_view key : {kGridArg, kBlockArg}) {
      if (const std::string_view size = Detail(*kernel, key); !size.empty())
        Append(args, {key, size});
    }
  } else if (copy || set || name.text.starts_with("Memcpy") || name.text.starts_with("Memset")) {
    name.kind = Kind::kGpuCopy;
    const std::string_view size =
        copy ? Detail(*copy, "size") : Detail(set.value_or(""), "num_bytes");
    if (int64_t bytes = 0; absl::SimpleAtoi(size, &bytes)) Append(args, {kBytesArg, bytes});
  }
  if (const auto graph = event.stats.Integer("cuda_graph_id")) Append(args, {kGraphArg, *graph});
  AppendStats(args, event.stats);
  return name;
}

Name ReadDeviceEvent(const XEvent& event, std::string& args) {
  AppendStats(args, event.stats);
  return {Kind::kSpan, event.name.value_or("")};
}

Name ReadOwnEvent(const XEvent& event, std::string& args) {
  constexpr std::string_view kKindStat = "profctl_kind";
  Name name{Kind::kSpan, event.name.value_or("")};
  const auto* known =
      std::ranges::find(kKinds, event.stats.Text(kKindStat).value_or(""), &KindInfo::name);
  if (known != std::end(kKinds)) name.kind = static_cast<Kind>(known - std::begin(kKinds));
  if (name.kind == Kind::kDetail || name.kind == Kind::kOffCpu) name.kind = Kind::kSpan;
  for (Arg stat : event.stats.all) {
    if (stat.key == kKindStat || stat.key == "_r" || stat.key == "cut") continue;
    // A key that repeats was given a number.
    const size_t mark = stat.key.substr(0, kMaxStatTextBytes).rfind('#');
    if (int use = 0;
        mark != std::string_view::npos && absl::SimpleAtoi(stat.key.substr(mark + 1), &use)) {
      stat.key = stat.key.substr(0, mark);
    }
    if (stat.key == kStepStat && name.kind == Kind::kStep) stat.key = kStepArg;
    if (stat.key == kCorrelationStat && CategoryOf(name.kind) == kGpuCategory) {
      stat.key = kCorrelationArg;
    }
    if (stat.key == kAsyncArg && name.kind == Kind::kCollective) {
      stat.value = stat.value != ArgValue(int64_t{0});
    }
    Append(args, stat);
  }
  return name;
}

bool IsCollectiveOp(std::string_view name) {
  name = name.substr(0, kMaxStatTextBytes);
  // "all-reduce.3", and not "all-reduce-start", which only queues one.
  const std::string_view xla_op = name.substr(0, name.find('.'));
  const std::string_view type = name.substr(name.rfind(':') + 1);
  return std::ranges::find(kXlaCollectives, xla_op) != std::end(kXlaCollectives) ||
         std::ranges::any_of(kTensorFlowCollectives,
                             [type](std::string_view op) { return type.starts_with(op); });
}

}  // namespace profctl::trace
