#include "analysis/model/records.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <variant>

#include "absl/hash/hash.h"
#include "analysis/thresholds.h"
#include "trace/model/gpu.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {
namespace {

using trace::Kind;

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

void CountThrottling(const trace::Event& reading, WorkerRecords& worker) {
  const double value = reading.args.Find<double>(trace::kValueArg).value_or(-1);
  if (!(value >= 0 && value <= std::numeric_limits<uint32_t>::max())) return;
  ++worker.throttle_readings;
  for (size_t bit = 0; bit < worker.throttled_readings.size(); ++bit) {
    worker.throttled_readings[bit] += (static_cast<uint32_t>(value) >> bit) & 1;
  }
}

std::optional<trace::WallState> WallStateOf(const trace::Event& sample) {
  const auto* const found = std::ranges::find(trace::kWallStateNames,
                                              sample.args.Find<std::string_view>(trace::kStateArg));
  if (found == std::end(trace::kWallStateNames)) return std::nullopt;
  return static_cast<trace::WallState>(found - std::begin(trace::kWallStateNames));
}

WallSample::Call CallOf(const trace::Event& sample) {
  const auto call = sample.args.Find<std::string_view>(trace::kSystemCallArg);
  if (!call) return WallSample::Call::kUnknown;
  return call->starts_with("futex") ? WallSample::Call::kFutex : WallSample::Call::kOther;
}

void AddRunningTime(const trace::Event& event, int64_t& ns) {
  if (event.has_split) ns = trace::SaturatingAdd(ns, trace::TimeSplit::Of(event).running_ns);
}

}  // namespace

GpuDetail WorkerRecords::gpu_detail() const {
  if (!gpu_work.empty()) return GpuDetail::kKernels;
  if (has_gpu_collectives) return GpuDetail::kCollectives;
  return uses_cuda ? GpuDetail::kNothing : GpuDetail::kUnused;
}

int64_t WorkerRecords::UnseenBacklogEndNs() const {
  if (gpu_work.size() < 2) return 0;
  const int64_t first_ns = std::ranges::min(gpu_work, {}, &GpuWork::start_ns).start_ns;
  // With only one launch waiting, it may be the call that was slow.
  return first_ns - gpu_work[1].call_ns > kLongOperatorNs ? first_ns : 0;
}

uint64_t WorkerRecords::ThrottleReasons() const {
  uint64_t reasons = 0;
  for (size_t bit = 0; bit < throttled_readings.size(); ++bit) {
    if (throttled_readings[bit] > kThrottledShare * throttle_readings) reasons |= 1U << bit;
  }
  return reasons & trace::kSlowingThrottleReasons;
}

Records::Records(const trace::CaptureInfo& info, std::vector<size_t> chosen)
    : info(info), chosen(std::move(chosen)), workers(info.workers.size()), pace(kPaceBuckets) {
  for (size_t i = 0; i < workers.size(); ++i) {
    const std::vector<trace::SourceInfo>& sources = info.workers[i].sources;
    workers[i].uses_cuda =
        std::ranges::find(sources, trace::kNvmlSource, &trace::SourceInfo::name) != sources.end();
  }
}

Loader Records::loader() const {
  return loaders_.size() == 1 ? *loaders_.begin() : Loader::kUnknown;
}

uint16_t Records::Intern(std::string_view name) {
  name = name.substr(0, kMaxNameBytes);
  if (names_.size() >= std::numeric_limits<uint16_t>::max() && !name_ids_.contains(name)) {
    name = trace::OpStats::kOtherNames;
  }
  const auto [entry, added] = name_ids_.try_emplace(name, names_.size());
  if (added) names_.emplace_back(name);
  return entry->second;
}

bool Records::HasRoom(WorkerRecords& worker, const trace::Event& event) const {
  const size_t count = worker.steps.size() + worker.collectives.size() + worker.waits.size() +
                       worker.data.size() + worker.checkpoints.size();
  if (count < kMaxRecords / sharers()) return true;
  worker.kept_until_ns = std::min(worker.kept_until_ns, event.start_ns);
  return false;
}

uint32_t Records::FindChannel(const ChannelKey& key) {
  const auto [entry, added] = channel_ids_.try_emplace(key, channels.size());
  if (added) channels.emplace_back();
  return entry->second;
}

uint32_t Records::KernelChannel(size_t worker) {
  return FindChannel({absl::HashOf(info.workers[worker].job), -1, -1});
}

uint32_t Records::TransferChannel(size_t worker, int64_t sender, int64_t receiver) {
  return FindChannel({absl::HashOf(info.workers[worker].job), sender, receiver});
}

void Records::AddStep(const trace::EventBatch& batch, const trace::Event& event) {
  WorkerRecords& worker = workers[batch.worker];
  // A step found by hooks begins when the last one ends, so a job's clean-up looks like a long one.
  const bool ends_at_exit = event.cut_end && info.workers[batch.worker].exited;
  if (event.cut() && !ends_at_exit) {
    worker.longest_cut_step_ns = std::max(worker.longest_cut_step_ns, event.duration_ns());
  }
  const std::optional<int64_t> number = event.args.Find<int64_t>(trace::kStepArg);
  if (!number || event.cut()) return;
  ++worker.steps_seen;
  ++pace[std::min<size_t>(event.end_ns / bucket_ns(), kPaceBuckets - 1)];
  AddRunningTime(event, worker.step_running_ns);
  if (!HasRoom(worker, event)) return;
  worker.steps.push_back({*number, event.start_ns, event.end_ns});
  const uint32_t tid = batch.tracks[event.track].tid;
  worker.steps_on_lane |= tid == 0;
  if (tid != 0) worker.step_tids.insert(tid);
}

void Records::AddPhase(const trace::EventBatch& batch, const trace::Event& event) {
  WorkerRecords& worker = workers[batch.worker];
  const SpanRole role = batch_names_[event.name].role;
  if (!worker.steps_on_lane || role == SpanRole::kCollection) return;
  AddRunningTime(event, worker.phase_running_ns);
  // A thread that only loads data or saves checkpoints works beside the steps.
  const uint32_t tid = batch.tracks[event.track].tid;
  if (role != SpanRole::kData && role != SpanRole::kCheckpoint && tid != 0 &&
      worker.step_tids.size() < kMaxRecords) {
    worker.step_tids.insert(tid);
  }
}

void Records::AddCollective(const trace::EventBatch& batch, const trace::Event& event) {
  using Form = Collective::Form;
  WorkerRecords& worker = workers[batch.worker];
  // One that is cut at the end may be the last step's, with a late end.
  if (event.cut_start || !HasRoom(worker, event)) return;
  const trace::WorkerInfo& who = info.workers[batch.worker];
  const auto& [kind, name] = batch.names[event.name];
  const trace::CollectiveType type = batch_names_[event.name].type;
  const bool on_gpu = kind == Kind::kGpuCollective;
  const std::string group(event.args.Find<std::string_view>(trace::kGroupArg).value_or(""));
  const std::optional<int64_t> peer = event.args.Find<int64_t>(trace::kPeerArg);
  const int64_t own = event.args.Find<int64_t>(trace::kGroupRankArg).value_or(who.rank);
  const trace::Transfer transfer =
      peer ? trace::Transfer::Of(type.operation, own, *peer) : trace::Transfer();
  const size_t series =
      on_gpu && !peer ? absl::HashOf(who.job, group, type.operation) : absl::HashOf(who.job, group);
  const uint32_t channel = FindChannel({series, transfer.sender, transfer.receiver});
  if (channels[channel].members == 0) {
    const auto defined = who.groups.find(group);
    const int64_t size = defined != who.groups.end() ? std::ssize(defined->second) : who.world_size;
    const int64_t members =
        peer ? 2 : event.args.Find<int64_t>(trace::kGroupSizeArg).value_or(size);
    channels[channel] = {static_cast<size_t>(std::max<int64_t>(members, 0)), peer.has_value()};
  }

  // A backend may start it some time after it was asked for.
  const std::optional<int64_t> queued_ns = event.args.Find<int64_t>(trace::kQueuedArg);
  const int64_t call_ns =
      event.start_ns - std::clamp<int64_t>(queued_ns.value_or(0), 0, event.start_ns);
  const std::optional<int64_t> sequence = event.args.Find<int64_t>(trace::kSequenceArg);
  const bool is_async = event.args.Find<bool>(trace::kAsyncArg).value_or(false);
  const uint32_t tid = batch.tracks[event.track].tid;
  Form form = tid == 0 || is_async ? Form::kAsync : Form::kBlocking;
  if (type.end == trace::SpanEnd::kQueued) form = Form::kQueued;
  if (on_gpu) form = Form::kOnGpu;
  worker.has_gpu_collectives |= on_gpu;
  int64_t bytes = std::max<int64_t>(event.args.Find<int64_t>(trace::kBytesArg).value_or(0), 0);
  // NCCL counts a reduce-scatter's output.
  if (on_gpu && type.operation == trace::Operation::kReduceScatter &&
      __builtin_mul_overflow(bytes, channels[channel].members, &bytes)) {
    bytes = 0;
  }
  worker.collectives.push_back({.call_ns = call_ns,
                                .start_ns = on_gpu ? event.start_ns : call_ns,
                                .end_ns = event.end_ns,
                                .sequence = sequence.value_or(0),
                                .bytes = bytes,
                                .channel = channel,
                                .tid = tid,
                                .name = Intern(name),
                                .type = type,
                                .form = form,
                                .sends = transfer.sends,
                                .caller_waits = tid == 0 && !is_async,
                                .has_call_time = queued_ns.has_value(),
                                .has_sequence = sequence.has_value(),
                                .cut_end = event.cut_end});
}

void Records::AddWait(const trace::EventBatch& batch, const trace::Event& event) {
  WorkerRecords& worker = workers[batch.worker];
  const trace::WorkerInfo& who = info.workers[batch.worker];
  Wait wait{event.start_ns, event.end_ns, 0, kNoIndex, batch.tracks[event.track].tid};
  if (event.args.Find<std::string_view>(trace::kAwaitsArg) == trace::kAwaitsDevice) {
    wait.type = Wait::Type::kDevice;
    worker.uses_cuda = worker.shows_device_waits = true;
  }
  std::optional<std::string_view> group;
  std::optional<int64_t> peer;
  bool sends = false;
  const auto add = [&] {
    if (!HasRoom(worker, event)) return;
    if (group) {
      const auto operation = sends ? trace::Operation::kSend : trace::Operation::kReceive;
      const trace::Transfer transfer =
          peer ? trace::Transfer::Of(operation, who.rank, *peer) : trace::Transfer();
      wait.channel = FindChannel(
          {absl::HashOf(who.job, std::string(*group)), transfer.sender, transfer.receiver});
    }
    worker.waits.push_back(wait);
  };
  for (const auto& [key, value] : event.args) {
    const int64_t* number = std::get_if<int64_t>(&value);
    if (const auto* text = std::get_if<std::string_view>(&value); text && key == trace::kGroupArg) {
      if (group) add();
      group = *text;
      peer.reset();
    }
    if (number != nullptr && key == trace::kSequenceArg) wait.sequence = *number;
    if (number != nullptr && key == trace::kPeerArg) peer = *number;
    if (key == trace::kSendsArg) sends = value == trace::ArgValue(true);
  }
  add();
}

void Records::AddInstant(const trace::EventBatch& batch, const trace::Event& event) {
  WorkerRecords& worker = workers[batch.worker];
  const auto& [kind, name] = batch.names[event.name];
  const uint32_t tid = batch.tracks[event.track].tid;
  const size_t most = kMaxRecords / sharers();
  if (kind == Kind::kGpuCounter) {
    CountThrottling(event, worker);
  } else if (kind == Kind::kCounter) {
    worker.loader_readings += 1;
    worker.loader_busy += event.args.Find<double>(trace::kValueArg).value_or(0);
  } else if (kind == Kind::kProcessCounter) {
    worker.is_cgroup_throttled |= event.args.Find<double>(trace::kValueArg).value_or(0) > 0;
  } else if (kind == Kind::kOffCpu) {
    const int64_t ns =
        std::min(event.args.Find<int64_t>(trace::kDurationArg).value_or(0), event.end_ns);
    if (ns >= kLeastPreemptionNs && worker.preemptions.size() < most && worker.TakesSteps(tid)) {
      worker.preemptions.push_back({event.end_ns - ns, event.end_ns, -1, tid, Intern(name)});
    }
  } else if (const std::optional<trace::WallState> state = WallStateOf(event);
             state && worker.wall_samples.size() < most) {
    worker.wall_samples.push_back({event.end_ns, stacks.Intern(name), tid, *state, CallOf(event)});
  }
}

void Records::AddEvent(const trace::EventBatch& batch, const trace::Event& event) {
  WorkerRecords& worker = workers[batch.worker];
  const Kind kind = batch.names[event.name].kind;
  if (kind == Kind::kStep) return AddStep(batch, event);
  if (kind == Kind::kCollective || kind == Kind::kGpuCollective) return AddCollective(batch, event);
  if (kind == Kind::kWait) return AddWait(batch, event);
  if (trace::IsInstant(kind)) return AddInstant(batch, event);
  if (kind == Kind::kPhase) AddPhase(batch, event);

  const uint32_t tid = batch.tracks[event.track].tid;
  const auto add_wait = [&](Wait::Type type) {
    if (HasRoom(worker, event)) {
      worker.waits.push_back({event.start_ns, event.end_ns, 0, kNoIndex, tid, type});
    }
  };
  const auto add_span = [&](std::vector<NamedSpan>& spans) {
    spans.push_back({event.start_ns, event.end_ns, event.has_split ? event.blocked_ns : -1, tid,
                     Intern(batch.names[event.name].text)});
  };
  const SpanRole role = batch_names_[event.name].role;
  if (kind == Kind::kGpuCall) {
    add_wait(role == SpanRole::kDeviceWait ? Wait::Type::kSynchronize : Wait::Type::kLongCall);
  } else if (role == SpanRole::kCollectiveWait) {
    add_wait(Wait::Type::kCollective);
  } else if (role == SpanRole::kBackward) {
    if (worker.backward_tids.size() < kMaxRecords) worker.backward_tids.insert(tid);
  } else if (role == SpanRole::kDeviceWait && worker.uses_cuda) {
    add_wait(Wait::Type::kDevice);
  } else if (role == SpanRole::kOperator && worker.uses_cuda) {
    if (event.self_ns >= kLongOperatorNs) add_wait(Wait::Type::kLongOperator);
  } else if (role == SpanRole::kCollection) {
    if (worker.collections.size() < kMaxRecords / sharers()) add_span(worker.collections);
  } else if (role == SpanRole::kData || role == SpanRole::kCheckpoint) {
    const bool is_outermost =
        event.parent == trace::kNoName || batch_names_[event.parent].role != role;
    if (!is_outermost || !HasRoom(worker, event)) return;
    add_span(role == SpanRole::kData ? worker.data : worker.checkpoints);
  }
}

Records::NameInfo Records::Describe(const trace::Name& name, WorkerRecords& worker) {
  switch (name.kind) {
    case Kind::kStep:
    case Kind::kWait:
    case Kind::kWallSample:
      return {};
    case Kind::kOffCpu:
      return {.least_ns = name.text == trace::kPreemptedName ? 0 : kNever};
    case Kind::kProcessCounter:
      return {.least_ns = name.text == "throttled_ns" ? 0 : kNever};
    case Kind::kCollective:
    case Kind::kGpuCollective: {
      const auto type = trace::CollectiveType::Of(name.text);
      worker.uses_cuda |= type.end == trace::SpanEnd::kQueued;
      return {.type = type};
    }
    case Kind::kGpuCounter:
      return {.least_ns = name.text.ends_with(trace::kThrottleCounterSuffix) ? 0 : kNever};
    case Kind::kCounter:
      return {.least_ns = name.text == kLoaderBusyCounter ? 0 : kNever};
    case Kind::kGpuCall: {
      const SpanRole role = RoleOf(name);
      return {.role = role, .least_ns = role == SpanRole::kDeviceWait ? 0 : kLeastWaitNs};
    }
    case Kind::kSpan:
    case Kind::kPhase:
      break;
    default:
      return {.least_ns = kNever};
  }
  // Every chunk of every worker has much the same names.
  constexpr size_t kMaxRemembered = 4096;
  if (span_roles_.size() == kMaxRemembered) span_roles_.clear();
  const auto [entry, added] = span_roles_.try_emplace(name.text.substr(0, kMaxNameBytes));
  if (added) entry->second = RoleOf(name);
  if (added && LoaderOf(name.text) != Loader::kUnknown) loaders_.insert(LoaderOf(name.text));
  const SpanRole role = entry->second;
  worker.shows_device_waits |= role == SpanRole::kOperator;
  if (name.kind == Kind::kPhase) return {role};
  if (role == SpanRole::kOperator) return {.role = role, .least_ns = kLongOperatorNs};
  return {.role = role, .least_ns = role != SpanRole::kNone ? 0 : kNever};
}

void Records::Add(const trace::EventBatch& batch) {
  WorkerRecords& worker = workers[batch.worker];
  worker.events += batch.events.size();
  for (const trace::Track& track : batch.tracks) {
    if (track.tid == 0 || worker.tids.size() >= kMaxRecords / sharers()) continue;
    worker.tids[track.id] = track.tid;
    worker.uses_cuda |= IsCudaThread(track.name);
    if (IsBackwardThread(track.name)) worker.backward_tids.insert(track.tid);
  }
  batch_names_.clear();
  for (const trace::Name& name : batch.names) batch_names_.push_back(Describe(name, worker));
  if (std::ranges::count(batch_names_, kNever, &NameInfo::least_ns) == std::ssize(batch_names_)) {
    return;
  }
  const int64_t whole_from_ns = info.workers[batch.worker].whole_from_ns;
  for (const trace::Event& event : batch.events) {
    if (event.duration_ns() < batch_names_[event.name].least_ns) [[likely]] {
      continue;
    }
    // A flight recorder has overwritten some of what belongs with an earlier one.
    if (event.start_ns >= whole_from_ns || event.cut_end) AddEvent(batch, event);
  }
}

void Records::AddGpuWork(const trace::EventBatch& work, std::span<const trace::Launch> launches) {
  using Type = GpuWork::Type;
  WorkerRecords& worker = workers[work.worker];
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
    if (worker.gpu_work.size() >= kMaxGpuWork / sharers()) {
      worker.kept_until_ns =
          std::min(worker.kept_until_ns, launch.call_ns.value_or(event.start_ns));
      continue;
    }
    // Work that overlaps on one stream is on further lanes of it.
    const uint64_t track = trace::GpuStream::OfTrack(work.tracks[event.track].id).TrackId();
    const auto stream = worker.streams.try_emplace(track, worker.streams.size()).first;
    const auto caller = worker.tids.find(launch.call_track);
    const auto [name, type] = names[event.name];
    worker.gpu_work.push_back({launch.call_ns.value_or(-1), event.start_ns, event.end_ns,
                               stream->second, caller != worker.tids.end() ? caller->second : 0,
                               name, Intern(launch.span.value_or(trace::kStepName)), type,
                               event.cut_end});
  }
}

}  // namespace profctl::analysis
