#include "convert/import/chrome/events.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "convert/export/encoding/chrome_writer.h"
#include "convert/import/chrome/event_args.h"
#include "convert/import/chrome/numbers.h"
#include "convert/import/common/formats.h"
#include "convert/import/common/iterations.h"
#include "trace/model/gpu.h"
#include "trace/model/op_keys.h"
#include "trace/model/wall_sample.h"

namespace profctl::trace::chrome {
namespace {

// An array that has no event among its first so many elements is not a trace.
constexpr uint64_t kMaxLeadingNonEvents = 1000;
constexpr size_t kMaxLosses = 20;
constexpr size_t kMaxHeldBytes = 1 << 20;
// Work that was queued before profiling began may precede every other event, but not by this much.
constexpr int64_t kMaxGpuLeadNs = 3'600'000'000'000;

struct Category {
  std::string_view name;
  Kind kind;
  bool proves_kineto;
  std::string_view beside;  // It need not nest with its thread's spans.
};

// Kineto's categories, with the names of versions before 2022. Verbose spans play no part in a
// verdict.
constexpr Category kCategories[] = {
    {"cpu_op", Kind::kSpan, true},
    {"user_annotation", Kind::kSpan, true},
    {"kernel", Kind::kGpuKernel, false},
    {"cuda_runtime", Kind::kGpuCall, true},
    {"cuda_driver", Kind::kGpuCall, true},
    {"python_function", Kind::kVerboseSpan, true, "Python"},
    {"gpu_memcpy", Kind::kGpuCopy, true},
    {"gpu_memset", Kind::kGpuCopy, true},
    {"gpu_user_annotation", Kind::kVerboseSpan, true, "annotations"},
    {"cuda_sync", Kind::kVerboseSpan, true, "waits"},
    {"cuda_profiler_range", Kind::kVerboseSpan, true, "ranges"},
    {"overhead", Kind::kVerboseSpan, false},
    {"xpu_runtime", Kind::kGpuCall, true},
    {"Kernel", Kind::kGpuKernel, false},
    {"Memcpy", Kind::kGpuCopy, false},
    {"Memset", Kind::kGpuCopy, false},
    {"Runtime", Kind::kGpuCall, false},
};

// The kind that profctl's export means by a category.
std::optional<Kind> ExportedKind(std::string_view category) {
  const auto* found = std::ranges::find(kKinds, category, &KindInfo::name);
  if (found == std::end(kKinds)) return std::nullopt;
  return static_cast<Kind>(found - kKinds);
}

// The ranges that stand for what the live hooks record as phases.
bool IsPhase(std::string_view name) {
  return name.starts_with("enumerate(DataLoader)#") || name.starts_with("Optimizer.step#") ||
         name == "DistributedDataParallel.forward";
}

}  // namespace

Events::Events(const std::string& folder, ImportStats& stats)
    : stats_(stats),
      builder_(folder),
      edges_(folder),
      collectives_(folder),
      usage_(folder, 16 << 20) {}

absl::Status Events::Add(std::string_view json) {
  Fields fields{.json = json};
  const bool parsed = object_.Parse(json);
  for (const auto& [key, text, type] : parsed ? object_.members() : std::span<const Member>()) {
    constexpr std::pair<std::string_view, std::string_view Fields::*> kKeys[] = {
        {"ph", &Fields::phase}, {"name", &Fields::name}, {"cat", &Fields::category},
        {"pid", &Fields::pid},  {"tid", &Fields::tid},   {"ts", &Fields::ts},
        {"dur", &Fields::dur},  {"id", &Fields::id},     {"id2", &Fields::id2}};
    for (const auto& [known, field] : kKeys) {
      if (key == known) fields.*field = text;
    }
  }
  if (!fields.phase.empty()) {
    ++recognised_;
    fields.args = object_.args();
    const bool may_be_loss = fields.category == "loss" && fields.pid.empty() && fields.phase == "i";
    if (!may_be_loss || !Hold(json, held_)) Convert(fields);
  } else if (!parsed || !object_.members().empty() || !object_.args().empty()) {
    // Some writers end with "{}", to be rid of the last comma.
    stats_.Add(Reason::kMalformed);
  }
  if (++elements_ == kMaxLeadingNonEvents && recognised_ == 0) {
    return NoTraceError("is no trace: its array does not begin with events, which have \"ph\"");
  }
  return processes_.status();
}

bool Events::Hold(std::string_view json, std::vector<std::string>& list) {
  if (resolving_ || held_bytes_ + json.size() > kMaxHeldBytes) return false;
  held_bytes_ += list.emplace_back(json).size();
  return true;
}

void Events::Convert(const Fields& fields) {
  const char phase = fields.phase.size() == 1 ? fields.phase[0] : '?';
  if (phase == 'M') return AddMetadata(fields);
  if (fields.category == kStepCopyCategory) return;
  if (absl::StrContains("stf", phase)) return stats_.Add(Reason::kFlow);
  if (!absl::StrContains("XBEbeSFiInRC", phase)) return stats_.Add(Reason::kOtherPhase);
  const std::optional<int64_t> start_ns = ParseMicros(fields.ts);
  if (!start_ns) return stats_.Add(Reason::kBadTime);
  if (*start_ns % 1000 != 0) whole_micros_ = false;
  args_.clear();
  process_ = processes_.Process(fields.pid);
  if (processes_.RepeatsStreams(process_)) return stats_.Add(Reason::kRepeated);
  const LooseEvent event{.name = {Kind::kSpan, fields.name.empty() ? "(unnamed)" : fields.name},
                         .start_ns = *start_ns,
                         .end_ns = *start_ns};
  if (phase == 'X') return AddComplete(fields, event);
  if (phase == 'C') return AddCounters(fields, event);
  absl::StrContains("iInR", phase) ? AddInstant(fields, event) : AddEdge(fields, event);
}

void Events::AddMetadata(const Fields& fields) {
  const std::string_view name = TextOf(fields.args, "name");
  if (fields.name == "process_name") {
    processes_.NameProcess(processes_.Process(fields.pid), name);
  } else if (fields.name == "thread_name") {
    processes_.NameThread(processes_.Thread(processes_.Process(fields.pid), fields.tid), name);
  } else {
    stats_.Add(Reason::kMetadata);
  }
}

bool Events::Describe(const Fields& fields, LooseEvent& span) {
  const auto number = [&](std::string_view key) { return ParseInteger(TextOf(fields.args, key)); };
  Kind& kind = span.name.kind;
  std::string_view beside;
  bool exported = false;
  if (const auto* category = std::ranges::find(kCategories, fields.category, &Category::name);
      category != std::end(kCategories)) {
    // Other tracers have a "kernel" or a "Runtime" too.
    if (category->proves_kineto || number(kCorrelationArg) || number(kStreamArg)) {
      is_kineto_ = true;
      kind = category->kind;
      beside = category->beside;
    }
  } else if (fields.category == "Trace" && fields.pid == "Spans") {
    is_kineto_ = true;
    kind = Kind::kVerboseSpan;
  } else if (const std::optional<Kind> own = ExportedKind(fields.category)) {
    exported = !IsInstant(*own) && (own != Kind::kCollective || number(kSequenceArg)) &&
               (own != Kind::kStep || (fields.name == kStepName && number(kStepArg)));
    if (exported) kind = *own;
  }
  if (kind == Kind::kSpan && !exported) {
    if (const std::optional<int64_t> step = ProfilerStepNumber(fields.name)) {
      span.name = {Kind::kStep, kStepName};
      AppendArg(args_, {kStepArg, *step});
    } else if (IsPhase(fields.name)) {
      kind = Kind::kPhase;
    }
  }
  const std::optional<TimelineDevice>& timeline = processes_.DeviceOf(process_);
  const std::optional<GpuStream> named = timeline ? timeline->stream : std::nullopt;
  if (named) {
    // Timeline takes "node:op" apart, which leaves a kernel with the same name as its launch.
    const std::string_view node = TextOf(fields.args, "name");
    name_ = absl::StrCat(node.empty() ? fields.name : node, ":", fields.name);
    span.name = {timeline->copies ? Kind::kGpuCopy : Kind::kGpuKernel, name_};
  }
  if (RunsOnGpu(kind)) {
    const int64_t device =
        named ? named->device : number(kDeviceArg).value_or(ParseInteger(fields.pid).value_or(0));
    const int64_t stream =
        named ? named->stream
              : number(kStreamArg)
                    .value_or(ParseInteger(absl::StripPrefix(fields.tid, "stream ")).value_or(0));
    if (!number(kDeviceArg)) AppendArg(args_, {kDeviceArg, device});
    if (!number(kStreamArg)) AppendArg(args_, {kStreamArg, stream});
    span.track =
        processes_.Stream(process_, {static_cast<uint16_t>(device), static_cast<uint32_t>(stream)});
  } else {
    span.track = processes_.Thread(process_, fields.tid);
    if (!beside.empty()) span.track = processes_.Beside(span.track, beside);
  }
  // Kineto numbers operators as they begin, and a call has its operator's number.
  span.depth_hint = kind == Kind::kGpuCall
                        ? std::numeric_limits<uint32_t>::max()
                        : static_cast<uint32_t>(number("External id").value_or(0));
  AppendArgs(fields.args, exported, args_);
  span.args = Args(args_);
  if (span.args.Find<std::string_view>(kInputArg)) categories_ |= kShapesCategory;
  return exported;
}

bool Events::Admit(LooseEvent& event) {
  if (!builder_.Admit(event)) return false;
  processes_.Cover(event.track, event.start_ns, event.end_ns);
  categories_ |= CategoryOf(event.name.kind);
  earliest_ns_ = std::min(event.start_ns, earliest_ns_.value_or(event.start_ns));
  return true;
}

void Events::AddComplete(const Fields& fields, LooseEvent event) {
  // Chrome leaves the duration out where a span had not ended.
  const std::optional<int64_t> duration_ns = fields.dur.empty() ? 0 : ParseMicros(fields.dur);
  if (!duration_ns) return stats_.Add(Reason::kBadTime);
  event.end_ns += *duration_ns;
  const bool exported = Describe(fields, event);
  // CUPTI gives 0 for a time that it could not take, but a trace may also count from its first
  // event. So such work waits for the other events, and is dropped if it is far before them all.
  if (!exported && RunsOnGpu(event.name.kind) && event.start_ns <= 0) {
    if (Hold(fields.json, at_zero_)) return;
    const bool is_far = earliest_ns_ && event.start_ns < *earliest_ns_ - kMaxGpuLeadNs;
    if (is_far) return stats_.Add(Reason::kBadTime);
  }
  const std::string_view cut = exported ? TextOf(fields.args, "cut") : "";
  event.cut_end = fields.dur.empty() || !cut.empty();
  if (fields.dur.empty()) stats_.Add(Reason::kNeverEnded);
  if (Admit(event) && (exported || !collectives_.Take(event))) builder_.Add(event);
}

void Events::AddEdge(const Fields& fields, LooseEvent event) {
  const char phase = fields.phase[0];
  Edge edge{.name = fields.name.empty() ? 0 : absl::HashOf(fields.name) | 1,
            .on_thread = phase == 'B' || phase == 'E',
            .begins = absl::StrContains("BbS", phase)};
  if (edge.on_thread) {
    edge.scope = processes_.Thread(process_, fields.tid);
    Describe(fields, event);
  } else {
    const bool is_global = absl::StrContains(fields.id2, "\"global\"");
    const std::optional<int64_t> number = ParseInteger(fields.id);
    edge.scope = absl::HashOf(is_global ? ~0U : process_, fields.category, number,
                              number ? "" : fields.id, fields.id2) |
                 (uint64_t{1} << 63);
    if (ExportedKind(fields.category) == Kind::kOffCpu && !fields.id2.empty()) {
      event.name.kind = Kind::kOffCpu;
      event.track = processes_.Thread(process_, fields.tid);
    } else {
      event.track = processes_.Lane(process_, fields.category.empty() ? "async" : fields.category);
    }
    AppendArgs(fields.args, false, args_);
    event.args = Args(args_);
  }
  if (Admit(event)) edges_.Add(edge, event);
}

void Events::AddPaired(LooseEvent span) {
  if (span.name.kind == Kind::kOffCpu) {
    args_.clear();
    AppendArg(args_, {kDurationArg, span.end_ns - span.start_ns});
    span.args = Args(args_);
    span.start_ns = span.end_ns;
  }
  if (builder_.Admit(span) && !collectives_.Take(span)) builder_.Add(span);
}

void Events::AddInstant(const Fields& fields, LooseEvent event) {
  event.track = processes_.Thread(process_, fields.tid);
  std::string allocator;
  const std::string_view stack = TextOf(fields.args, kStackArg);
  if (fields.name == "[memory]" && !TextOf(fields.args, "Bytes").empty()) {
    allocator = AppendAllocation(fields.args, args_);
    event.name = {Kind::kAllocation, allocator};
  } else if (ExportedKind(fields.category) == Kind::kSample && !stack.empty()) {
    event.name = {Kind::kSample, stack};
    AppendArg(args_, {kDurationArg, ParseInteger(TextOf(fields.args, kDurationArg)).value_or(0)});
  } else if (ExportedKind(fields.category) == Kind::kWallSample && !stack.empty()) {
    event.name = {Kind::kWallSample, stack};
    for (const std::string_view key : {kStateArg, kSystemCallArg}) {
      if (const std::string_view text = TextOf(fields.args, key); !text.empty()) {
        AppendArg(args_, {key, text});
      }
    }
  } else {
    event.name.kind = Kind::kMarker;
    AppendArgs(fields.args, false, args_);
  }
  event.args = Args(args_);
  if (!Admit(event)) return;
  if (event.name.kind == Kind::kAllocation && !event.args.Find<int64_t>(kInUseArg)) {
    usage_.Add(event);
  } else {
    builder_.Add(event);
  }
}

void Events::AddCounters(const Fields& fields, LooseEvent event) {
  const std::optional<Kind> exported = ExportedKind(fields.category);
  std::string_view name = event.name.text.substr(0, ChunkBuilder::kMaxNameBytes);
  if (const auto in_use = ParseInteger(TextOf(fields.args, kValueArg));
      in_use && exported == Kind::kAllocation && absl::ConsumeSuffix(&name, " bytes in use")) {
    AppendArg(args_, {kInUseArg, *in_use});
    event.name = {Kind::kAllocation, name};
    event.track = processes_.Lane(process_, "allocations");
    event.args = Args(args_);
    if (Admit(event)) usage_.Add(event);
    return;
  }
  const bool of_process = exported == Kind::kProcessCounter || exported == Kind::kGpuCounter;
  event.track =
      of_process ? processes_.WholeProcess(process_) : processes_.Thread(process_, fields.tid);
  bool has_value = false;
  for (const Member& series : fields.args) {
    double value = 0;
    if (!absl::SimpleAtod(series.text, &value)) continue;
    has_value = true;
    std::string full(name);
    if (!fields.id.empty()) absl::StrAppend(&full, " ", fields.id.substr(0, 256));
    if (series.key != kValueArg && series.key != name) absl::StrAppend(&full, " ", series.key);
    args_.clear();
    AppendArg(args_, {kValueArg, value});
    event.name = {of_process ? *exported : Kind::kCounter, full};
    event.args = Args(args_);
    if (Admit(event)) builder_.Add(event);
  }
  if (!has_value) stats_.Add(Reason::kNoValue);
}

absl::Status Events::CompleteAllocations() {
  constexpr size_t kMaxAllocators = 1 << 16;
  std::map<size_t, uint64_t> before;
  return usage_.Visit([&](LooseEvent event) {
    if (before.size() == kMaxAllocators) before.clear();
    uint64_t& in_use = before[absl::HashOf(processes_.WorkerOf(event.track), event.name.text)];
    args_.assign(event.args.bytes());
    if (const std::optional<int64_t> now = event.args.Find<int64_t>(kInUseArg)) {
      AppendArg(args_, {kBytesArg, static_cast<int64_t>(*now - std::exchange(in_use, *now))});
    } else {
      in_use += event.args.Find<int64_t>(kBytesArg).value_or(0);
      AppendArg(args_, {kInUseArg, static_cast<int64_t>(in_use)});
    }
    event.args = Args(args_);
    builder_.Add(event);
  });
}

absl::StatusOr<std::vector<TraceWorker>> Events::Resolve(Preamble& preamble,
                                                         std::string_view file_name) {
  resolving_ = true;
  for (const std::string& json : at_zero_) RETURN_IF_ERROR(Add(json));
  for (const std::string& json : held_) {
    if (!preamble.is_export) {
      RETURN_IF_ERROR(Add(json));
    } else if (losses_.size() < kMaxLosses && object_.Parse(json)) {
      losses_.emplace_back(TextOf(object_.members(), "name").substr(0, 1000));
    }
  }
  if (preamble.is_export) {
    // The export of one rank has Kineto's distributedInfo, but is whole without the other ranks.
    preamble.is_kineto = false;
    preamble.world_size.reset();
  }
  preamble.is_kineto |= is_kineto_;
  std::vector<TraceWorker> workers = processes_.MakeWorkers(preamble, file_name);
  if (workers.empty()) return workers;
  absl::Status status =
      edges_.Finish([&](uint32_t track) { return workers[processes_.WorkerOf(track)].end_ns; },
                    [this](const LooseEvent& span) { AddPaired(span); }, stats_);
  if (status.ok()) status = collectives_.Finish(preamble, processes_, builder_, stats_);
  if (status.ok()) status = CompleteAllocations();
  status.Update(processes_.status());
  RETURN_IF_ERROR(status);
  return workers;
}

absl::Status Events::Write(const Preamble& preamble, uint32_t first_worker, ImportSink& sink) {
  // Starts and durations are rounded apart, by an older Kineto to microseconds.
  const int64_t slack_ns = preamble.is_kineto && whole_micros_ ? 1000 : 1;
  absl::Status written =
      builder_.Finish(processes_.MakeTracks(preamble, preamble.is_export ? 0 : slack_ns),
                      [&](uint32_t worker, std::string_view chunk) {
                        sink.AddChunk(first_worker + worker, chunk);
                      });
  const ChunkBuilder::Counts& counts = builder_.counts();
  stats_.Add(Reason::kBadTime, counts.bad_times);
  stats_.Add(Reason::kTooManyAtOnce, counts.too_many_at_once);
  stats_.Add(Reason::kCutText, counts.cut_text);
  stats_.Add(Reason::kShortened, counts.shortened);
  return written;
}

}  // namespace profctl::trace::chrome
