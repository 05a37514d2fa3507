#include "analysis/findings/step_profile.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "trace/model/gpu.h"

namespace profctl::analysis {
namespace {

using trace::Kind;

constexpr size_t kMaxNames = 20'000;

void AddSpan(const trace::Event& span, int64_t own_ns, StepProfile::Time& time) {
  time.total += static_cast<double>(own_ns);
  time.count += 1;
  time.depths += span.depth;
  if (!span.has_split) return;
  time.known += static_cast<double>(own_ns);
  // A thread that waits for a collective is blocked, unless it spins.
  const int64_t blocked_ns =
      std::clamp<int64_t>(span.blocked_ns - (span.duration_ns() - own_ns), 0, own_ns);
  time.blocked += static_cast<double>(blocked_ns);
  time.preempted += static_cast<double>(std::min(span.preempted_ns, own_ns - blocked_ns));
}

StepProfile::Time* Find(StepProfile::ByName& times, std::string_view name) {
  name = name.substr(0, kMaxNameBytes);
  return times.size() < kMaxNames || times.contains(name) ? &times[name] : nullptr;
}

}  // namespace

OwnTime::OwnTime(const JobModel& model, Cell cell)
    : model_(model), whole_(model.HostTime(cell)), pieces_(model.Pieces(Side::kHost, cell)) {
  std::vector<Interval> parts;
  parts.reserve(pieces_.size());
  for (const Piece& piece : pieces_) {
    const int64_t end_ns = model.graph.time_ns(piece.node);
    parts.push_back({end_ns - piece.ns - piece.unseen_ns, end_ns});
  }
  own_ = Intervals(std::move(parts));
}

uint32_t OwnTime::StretchAt(int64_t ns) const {
  const auto piece = std::ranges::lower_bound(
      pieces_, ns, {}, [this](const Piece& each) { return model_.graph.time_ns(each.node); });
  return piece != pieces_.end() ? piece->stretch : pieces_.back().stretch;
}

StepProfile::Time StepProfile::Lookup(const ByName& times, const std::string& name) {
  const auto found = times.find(name);
  return found != times.end() ? found->second : Time();
}

void StepProfile::AddSample(std::string_view stack, double ns) {
  samples.total += ns;
  samples.count += 1;
  const std::vector<std::string_view> frames = absl::StrSplit(stack, trace::kFrameSeparator);
  absl::flat_hash_set<std::string_view> seen{trace::kIncompleteFrame};
  for (size_t i = 0; i < frames.size(); ++i) {
    Time* time = seen.insert(frames[i]).second ? Find(functions, frames[i]) : nullptr;
    if (time == nullptr) continue;
    time->total += ns;
    time->count += 1;
    time->depths += static_cast<double>(frames.size() - i);
  }
}

void StepProfile::Add(const trace::EventBatch& batch, const trace::Event& event, const OwnTime& own,
                      Thread thread) {
  const auto& [kind, name] = batch.names[event.name];
  const trace::Track& track = batch.tracks[event.track];
  if (trace::IsInstant(kind)) {
    if (kind != Kind::kSample && kind != Kind::kOffCpu) return;
    const int64_t ns = std::clamp<int64_t>(
        event.args.Find<int64_t>(trace::kDurationArg).value_or(0), 0, event.end_ns);
    if (thread == Thread::kOther) {
      if (name == trace::kPreemptedName) others_preempted_ns += static_cast<double>(ns);
    } else if (kind == Kind::kSample) {
      if (own.Within(event.end_ns - 1, event.end_ns) > 0) AddSample(name, static_cast<double>(ns));
    } else if (track.scheduled && thread == Thread::kMain) {
      (name == trace::kPreemptedName ? off_cpu_.preempted : off_cpu_.blocked) +=
          static_cast<double>(own.Within(event.end_ns - ns, event.end_ns));
    }
    return;
  }
  // A call that waits for the GPU would be the deepest span, and says nothing of why.
  if (trace::RunsOnGpu(kind) || kind == Kind::kGpuCall || kind == Kind::kWait) return;
  const int64_t own_ns = own.Within(event.start_ns, event.end_ns);
  if (absl::EqualsIgnoreCase(name, "gc")) {
    AddSpan(event, own_ns, collections);
    collection_name = name;
  }
  // A span around many steps explains none of them.
  if (thread == Thread::kOther || kind == Kind::kCollective ||
      event.duration_ns() / 2 > own.end_ns() - own.start_ns()) {
    return;
  }
  if (track.scheduled && thread == Thread::kMain) off_cpu_.count = 1;
  trace::Event span = event;
  // The spans of autograd's thread are inside the backward pass, in which the other only seems
  // blocked.
  if (thread == Thread::kBackward) span.depth += trace::kMaxDepth;
  if (thread == Thread::kDelegating && (kind == Kind::kStep || name == "backward")) {
    span.has_split = false;
  }
  if (kind == Kind::kStep) return AddSpan(span, own_ns, steps_);
  if (kind == Kind::kPhase &&
      (event.parent == trace::kNoName || batch.names[event.parent].kind != Kind::kPhase)) {
    AddSpan(span, own_ns, phases_);
  }
  Time* time = Find(spans, name);
  if (time == nullptr) return;
  if (time->count == 0 && event.parent != trace::kNoName) {
    time->parent = batch.names[event.parent].text.substr(0, kMaxNameBytes);
  }
  AddSpan(span, own_ns, *time);
  if (!keeps_stretches) return;
  const size_t stretch = own.StretchAt(event.end_ns);
  time->by_stretch.resize(std::max(time->by_stretch.size(), stretch + 1));
  time->by_stretch[stretch] += static_cast<double>(own_ns);
}

void StepProfile::AddGpuWork(const Records& records, std::span<const GpuWork> launched) {
  for (const GpuWork& work : launched) {
    if (work.type == GpuWork::Type::kCommunication) continue;
    const auto ns = static_cast<double>(work.end_ns - work.start_ns);
    kernels[records.name(work.name)].total += ns;
    const std::string& span = records.name(work.launched_by);
    if (span != trace::kStepName) launchers[span].total += ns;
  }
}

StepProfile::Time StepProfile::Whole() const {
  Time time = steps_.known > 0 ? steps_ : phases_;
  if (off_cpu_.count > 0) {
    time = off_cpu_;
    time.known = own_ns;
  }
  time.total = own_ns;
  return time;
}

}  // namespace profctl::analysis
