#include "analysis/verdict/step_profile.h"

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

OwnTime::OwnTime(const Schedule& schedule, Cell cell) {
  for (size_t index = schedule.Begin(cell); index < schedule.End(cell); ++index) {
    if (!schedule.nodes()[index].is_own()) continue;
    end_ns_ = schedule.nodes()[index].time_ns;
    starts_ns_.push_back(end_ns_ - schedule.work()[index]);
    before_ns_.push_back(before_ns_.back() + schedule.work()[index]);
  }
}

size_t OwnTime::Begun(int64_t ns) const {
  return std::ranges::upper_bound(starts_ns_, ns) - starts_ns_.begin();
}

int64_t OwnTime::Until(int64_t ns) const {
  const size_t count = Begun(ns);
  return count == 0
             ? 0
             : std::min(before_ns_[count - 1] + (ns - starts_ns_[count - 1]), before_ns_[count]);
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
                      bool is_main) {
  const auto& [kind, name] = batch.names[event.name];
  const trace::Track& track = batch.tracks[event.track];
  if (trace::IsInstant(kind)) {
    if (!is_main || (kind != Kind::kSample && kind != Kind::kOffCpu)) return;
    const int64_t ns = std::clamp<int64_t>(
        event.args.Find<int64_t>(trace::kDurationArg).value_or(0), 0, event.end_ns);
    if (kind == Kind::kSample) {
      if (own.Within(event.end_ns - 1, event.end_ns) > 0) AddSample(name, static_cast<double>(ns));
    } else if (track.scheduled) {
      (name == trace::kPreemptedName ? off_cpu_.preempted : off_cpu_.blocked) +=
          static_cast<double>(own.Within(event.end_ns - ns, event.end_ns));
    }
    return;
  }
  // A call that waits for the GPU would be the deepest span, and says nothing of why.
  if (trace::RunsOnGpu(kind) || kind == Kind::kGpuCall) return;
  const int64_t own_ns = own.Within(event.start_ns, event.end_ns);
  if (absl::EqualsIgnoreCase(name, "gc")) {
    AddSpan(event, own_ns, collections);
    collection_name = name;
  }
  // A span around many steps explains none of them.
  if (!is_main || kind == Kind::kCollective ||
      event.duration_ns() / 2 > own.end_ns() - own.start_ns())
    return;
  if (track.scheduled) off_cpu_.count = 1;
  if (kind == Kind::kStep) return AddSpan(event, own_ns, steps_);
  if (kind == Kind::kPhase &&
      (event.parent == trace::kNoName || batch.names[event.parent].kind != Kind::kPhase)) {
    AddSpan(event, own_ns, phases_);
  }
  Time* time = Find(spans, name);
  if (time == nullptr) return;
  if (time->count == 0 && event.parent != trace::kNoName) {
    time->parent = batch.names[event.parent].text.substr(0, kMaxNameBytes);
  }
  AddSpan(event, own_ns, *time);
  if (const size_t begun = keeps_stretches ? own.Begun(event.end_ns - 1) : 0; begun > 0) {
    time->by_stretch.resize(std::max(time->by_stretch.size(), begun));
    time->by_stretch[begun - 1] += static_cast<double>(own_ns);
  }
}

void StepProfile::AddGpuWork(const Milestones& milestones, std::span<const GpuWork> launched) {
  for (const GpuWork& work : launched) {
    if (work.type == GpuWork::Type::kCommunication) continue;
    const auto ns = static_cast<double>(work.end_ns - work.start_ns);
    gpu_ns += ns;
    kernels[milestones.name(work.name)].total += ns;
    const std::string& span = milestones.name(work.launched_by);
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
