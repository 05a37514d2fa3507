#include "analysis/verdict/milestones.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <optional>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "trace/model/collective.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {
namespace {

using trace::Kind;

enum Role : uint8_t { kMilestone = 1, kData = 2 };

// "load_batch" and "LoadBatch" both give " load batch ".
std::string Words(std::string_view name) {
  std::string words = " ";
  for (size_t i = 0; i < name.size(); ++i) {
    const bool is_letter = absl::ascii_isalpha(name[i]);
    const bool starts = i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1]);
    if ((!is_letter || starts) && words.back() != ' ') words += ' ';
    if (is_letter) words += absl::ascii_tolower(name[i]);
  }
  return words.back() == ' ' ? words : words + ' ';
}

size_t CountRecords(const WorkerMilestones& worker) {
  return worker.steps.size() + worker.collectives.size() + worker.data.size();
}

// Lets go of the earlier half of the time up to `now_ns`.
void ForgetOlderHalf(WorkerMilestones& worker, int64_t now_ns) {
  if (worker.steps.empty()) return;
  const int64_t first_ns = worker.steps.front().start_ns;
  worker.kept_from_ns = std::max(worker.kept_from_ns, first_ns + ((now_ns - first_ns) / 2));
  const auto is_old = [&](const auto& record) { return record.start_ns < worker.kept_from_ns; };
  std::erase_if(worker.steps, is_old);
  std::erase_if(worker.collectives, is_old);
  std::erase_if(worker.data, is_old);
  std::erase_if(worker.phase_ends_ns, [&](int64_t ns) { return ns < worker.kept_from_ns; });
}

}  // namespace

bool IsDataName(std::string_view name) {
  constexpr size_t kMaxBytes = 96;
  if (name.size() > kMaxBytes || absl::StrContains(name, "aten::")) return false;
  const std::string words = Words(name);
  const auto has = [&words](std::initializer_list<std::string_view> any) {
    return std::ranges::any_of(
        any, [&](std::string_view word) { return absl::StrContains(words, word); });
  };
  return words == " data " || words == " input " || words == " load " || has({" dataloader "}) ||
         (has({" data ", " batch", " input"}) &&
          has({" load", " read", " fetch", " next ", " get ", " wait"}));
}

Milestones::Milestones(const trace::CaptureInfo& info) : info(info), workers(info.workers.size()) {}

uint16_t Milestones::Intern(std::string_view name) {
  name = name.substr(0, kMaxNameBytes);
  if (names_.size() >= std::numeric_limits<uint16_t>::max() && !name_ids_.contains(name)) {
    name = trace::OpStats::kOtherNames;
  }
  const auto [entry, added] = name_ids_.try_emplace(name, names_.size());
  if (added) names_.emplace_back(name);
  return entry->second;
}

bool Milestones::HasRoom(WorkerMilestones& worker, const trace::Event& event) const {
  const size_t limit = kMaxRecords / workers.size();
  const bool was_full = worker.kept_until_ns != trace::kMaxTimeNs;
  if (CountRecords(worker) < limit) return true;
  // A snapshot is taken for what has just happened.
  if (info.snapshot && !was_full) {
    ForgetOlderHalf(worker, event.end_ns);
    if (CountRecords(worker) < limit - (limit / 8)) return true;
  }
  worker.kept_until_ns = std::min(worker.kept_until_ns, event.start_ns);
  return false;
}

void Milestones::AddStep(const trace::Track& track, const trace::Event& event,
                         WorkerMilestones& worker) const {
  const std::optional<int64_t> number = event.args.Find<int64_t>(trace::kStepArg);
  // A step found by hooks begins when the last one ends, so a job's clean-up looks like a long one.
  const bool ends_at_exit = event.cut_end && info.workers[&worker - workers.data()].exited;
  if (event.cut() && !ends_at_exit) {
    worker.longest_cut_step_ns = std::max(worker.longest_cut_step_ns, event.duration_ns());
  }
  if (!number || event.cut() || !HasRoom(worker, event)) return;
  worker.steps.push_back({*number, event.start_ns, event.end_ns});
  ++worker.steps_seen;
  if (track.tid == 0) {
    worker.steps_on_lane = true;
  } else {
    worker.main_tracks.insert(static_cast<uint32_t>(track.id));
  }
  if (event.has_split) {
    worker.step_running_ns =
        trace::SaturatingAdd(worker.step_running_ns, trace::TimeSplit::Of(event).running_ns);
  }
}

void Milestones::AddCollective(const trace::EventBatch& batch, const trace::Event& event) {
  WorkerMilestones& worker = workers[batch.worker];
  // One that is cut at the end may be the last step's, with a late end.
  if (event.cut_start || !HasRoom(worker, event)) return;
  const trace::WorkerInfo& who = info.workers[batch.worker];
  const std::string_view name = batch.names[event.name].text;
  const std::string group(event.args.Find<std::string_view>(trace::kGroupArg).value_or(""));
  const std::optional<int64_t> peer = event.args.Find<int64_t>(trace::kPeerArg);
  const trace::Transfer transfer =
      peer ? trace::Transfer::Of(trace::CollectiveType::Of(name).operation, who.rank, *peer)
           : trace::Transfer();
  const auto [entry, added] = channel_ids_.try_emplace(
      {absl::HashOf(who.job, group), transfer.sender, transfer.receiver}, channels.size());
  // A trace that was imported has gloo's ranges on gloo's threads, and they end as late there.
  const bool is_on_lane = batch.tracks[event.track].tid == 0 || name.starts_with("gloo:");
  if (added) {
    const auto defined = who.groups.find(group);
    const int64_t size = defined != who.groups.end() ? std::ssize(defined->second) : who.world_size;
    const int64_t members =
        peer ? 2 : event.args.Find<int64_t>(trace::kGroupSizeArg).value_or(size);
    channels.push_back(
        {static_cast<size_t>(std::max<int64_t>(members, 0)), peer.has_value(), is_on_lane});
  }
  // A backend may start it some time after it was asked for.
  const std::optional<int64_t> queued_ns = event.args.Find<int64_t>(trace::kQueuedArg);
  const trace::Track& track = batch.tracks[event.track];
  const bool on_other_thread = track.tid != 0 && !worker.steps_on_lane && !worker.IsMain(track.id);
  const std::optional<int64_t> sequence = event.args.Find<int64_t>(trace::kSequenceArg);
  worker.collectives.push_back(
      {.start_ns = event.start_ns - std::clamp<int64_t>(queued_ns.value_or(0), 0, event.start_ns),
       .end_ns = event.end_ns,
       .sequence = sequence.value_or(0),
       .channel = entry->second,
       .name = Intern(name),
       .overlaps = on_other_thread || event.args.Find<bool>(trace::kAsyncArg).value_or(false),
       .sends = transfer.sends,
       .is_on_lane = is_on_lane,
       .has_call_time = queued_ns.has_value(),
       .has_sequence = sequence.has_value()});
}

uint32_t Milestones::KernelChannel(size_t worker) {
  const auto [entry, added] =
      kernel_channels_.try_emplace(info.workers[worker].job, channels.size());
  if (added) channels.emplace_back();
  return entry->second;
}

void Milestones::AddGpuWork(const trace::EventBatch& work,
                            std::span<const trace::Launch> launches) {
  using Type = GpuWork::Type;
  WorkerMilestones& worker = workers[work.worker];
  std::vector<std::pair<uint16_t, Type>> names;
  names.reserve(work.names.size());
  for (const trace::Name& name : work.names) {
    const Type other = name.kind == Kind::kGpuCopy ? Type::kCopy : Type::kCompute;
    names.emplace_back(Intern(name.text),
                       trace::IsCommunicationKernel(name) ? Type::kCommunication : other);
  }
  for (size_t i = 0; i < launches.size(); ++i) {
    const trace::Event& event = work.events[i];
    const trace::Launch& launch = launches[i];
    if (worker.gpu_work.size() >= kMaxGpuWork / workers.size()) {
      worker.kept_until_ns =
          std::min(worker.kept_until_ns, launch.call_ns.value_or(event.start_ns));
      continue;
    }
    const auto [name, type] = names[event.name];
    worker.gpu_work.push_back({launch.call_ns.value_or(-1), event.start_ns, event.end_ns, name,
                               Intern(launch.span.value_or(trace::kStepName)), type,
                               event.cut_end});
  }
}

// Every chunk of every worker has much the same names.
bool Milestones::IsData(std::string_view name) {
  constexpr size_t kMaxRemembered = 4096;
  if (name.size() > kMaxRemembered) return IsDataName(name);
  if (data_names_.size() == kMaxRemembered) data_names_.clear();
  const auto [entry, added] = data_names_.try_emplace(name);
  if (added) entry->second = IsDataName(name);
  return entry->second;
}

void Milestones::Add(const trace::EventBatch& batch) {
  WorkerMilestones& worker = workers[batch.worker];
  worker.events += batch.events.size();
  roles_.clear();
  for (const auto& [kind, text] : batch.names) {
    const bool is_milestone =
        kind == Kind::kStep || kind == Kind::kCollective || kind == Kind::kPhase;
    const bool is_data = (kind == Kind::kPhase || kind == Kind::kSpan) && IsData(text);
    roles_.push_back((is_milestone ? kMilestone : 0) | (is_data ? kData : 0));
  }
  if (std::ranges::count(roles_, 0) == std::ssize(roles_)) return;
  const int64_t whole_from_ns = info.workers[batch.worker].whole_from_ns;
  for (const trace::Event& event : batch.events) {
    if (roles_[event.name] == 0) [[likely]] {
      continue;
    }
    const auto& [kind, text] = batch.names[event.name];
    const trace::Track& track = batch.tracks[event.track];
    // A flight recorder has overwritten some of what belongs with it.
    if (event.start_ns < whole_from_ns && !event.cut_end) continue;
    const bool has_parent = event.parent != trace::kNoName;
    if (kind == Kind::kStep) AddStep(track, event, worker);
    if (kind == Kind::kCollective) AddCollective(batch, event);
    if (kind == Kind::kPhase && worker.steps_on_lane && text != "gc") {
      // A thread that only loads data works ahead of the steps.
      if ((roles_[event.name] & kData) == 0 && worker.main_tracks.size() < kMaxRecords) {
        worker.main_tracks.insert(static_cast<uint32_t>(track.id));
      }
      if (event.has_split) {
        worker.phase_running_ns =
            trace::SaturatingAdd(worker.phase_running_ns, trace::TimeSplit::Of(event).running_ns);
      }
    }
    if (kind == Kind::kPhase && text != "gc" &&
        worker.phase_ends_ns.size() < 2 * kMaxRecords / workers.size()) {
      worker.phase_ends_ns.push_back(event.end_ns);
    }
    const bool is_outermost = !has_parent || (roles_[event.parent] & kData) == 0;
    if ((roles_[event.name] & kData) != 0 && is_outermost && HasRoom(worker, event)) {
      worker.data.push_back({event.start_ns, event.end_ns, event.has_split ? event.blocked_ns : -1,
                             static_cast<uint32_t>(track.id), Intern(text)});
    }
  }
}

}  // namespace profctl::analysis
