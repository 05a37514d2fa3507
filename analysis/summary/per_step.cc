#include "analysis/summary/per_step.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "trace/file/capture_reader.h"
#include "trace/model/collective.h"
#include "trace/stats/gpu_launches.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {
namespace {

using trace::Kind;

// A step can be read after spans that ended later, if it is on another track. Spans that wait for
// their step are therefore kept apart by time, in slices of a batch.
constexpr int64_t kSlicesInBatch = 256;
// The limit for all workers together, and the least that one worker gets.
constexpr size_t kMaxWaiting = 1 << 18;
constexpr size_t kMinWaiting = 256;

int64_t Mean(uint64_t sum, uint64_t count) {
  return static_cast<int64_t>(std::min<uint64_t>(sum / count, std::numeric_limits<int64_t>::max()));
}

}  // namespace

PerStepStats::PerStepStats(const trace::CaptureInfo& info)
    : from_ns_(trace::EarliestStartNs(info)),
      part_ns_(((info.duration_ns - from_ns_) / int64_t{kBatches}) + 1),
      workers_(info.workers.size()) {
  for (size_t i = 0; i < workers_.size(); ++i)
    workers_[i].whole_from_ns = info.workers[i].whole_from_ns;
}

size_t PerStepStats::PartOf(int64_t ns) const {
  return std::clamp<int64_t>((ns - from_ns_) / part_ns_, 0, kBatches - 1);
}

size_t PerStepStats::BatchOf(const Worker& worker, int64_t end_ns) const {
  size_t batch = PartOf(end_ns);
  while (batch + 1 < kBatches && worker.ends_ns[batch] < end_ns) ++batch;
  return batch;
}

uint32_t PerStepStats::Find(const trace::Name& name, Worker& worker) {
  if (const auto found = by_name_.find(name.text); found != by_name_.end()) return found->second;
  // One worker leaves room for the names of the others.
  const bool fits =
      ops_.size() < kMaxNames && (workers_.size() == 1 || worker.names < kMaxNames * 9 / 10);
  if (!fits && name.text != trace::OpStats::kOtherNames) {
    return Find({Kind::kSpan, trace::OpStats::kOtherNames}, worker);
  }
  ++worker.names;
  const bool collective = name.kind == Kind::kCollective || trace::IsCommunicationKernel(name);
  const Op& op = ops_.emplace_back(std::string(name.text), collective);
  return by_name_[op.name] = ops_.size() - 1;
}

void PerStepStats::AddStep(const trace::Event& step, Worker& worker) {
  if (step.start_ns < worker.whole_from_ns) return;
  const size_t batch = PartOf(step.end_ns);
  if (worker.steps == 0) {
    if (step.start_ns < worker.first_start_ns) return;  // Some of its spans were discarded.
    worker.first_start_ns = step.start_ns;
  } else {
    worker.first_start_ns = std::min(worker.first_start_ns, step.start_ns);
    between_ns_[batch] += std::max<int64_t>(step.start_ns - worker.last_end_ns, 0);
  }
  ++worker.steps;
  ++steps_[batch];
  step_ns_[batch] += step.duration_ns();
  worker.ends_ns[batch] = std::max(worker.ends_ns[batch], step.end_ns);
  worker.last_end_ns = std::max(worker.last_end_ns, step.end_ns);
}

void PerStepStats::Count(const Subtotal& subtotal, size_t batch, Worker& worker) {
  ops_[subtotal.op].self_ns[batch] += subtotal.times.self_ns;
  Times& times = worker.ops[subtotal.op];
  times.self_ns += subtotal.times.self_ns;
  times.total_ns += subtotal.times.total_ns;
  worker.cpu.running_ns += subtotal.cpu.running_ns;
  worker.cpu.preempted_ns += subtotal.cpu.preempted_ns;
}

void PerStepStats::AssignToBatch(const Subtotal& subtotal, Worker& worker) {
  if (subtotal.end_ns > worker.last_end_ns) {
    worker.waiting.push_back(subtotal);
  } else if (subtotal.end_ns > worker.first_start_ns) {
    Count(subtotal, BatchOf(worker, subtotal.end_ns), worker);
  }
}

void PerStepStats::Restart(Slot& slot, const trace::Name& name, int64_t end_ns, Worker& worker) {
  // A collective's run on the GPU repeats its span on the host, or its kernel.
  if (trace::IsInstant(name.kind) || name.kind == Kind::kGpuCollective) {
    slot.from_ns = std::numeric_limits<int64_t>::min();
    slot.to_ns = std::numeric_limits<int64_t>::max();
    return;
  }
  if (slot.used) {
    AssignToBatch(slot.subtotal, worker);
  } else {
    slot.subtotal.op = Find(name, worker);
  }
  slot.used = true;
  slot.subtotal.end_ns = end_ns;
  slot.subtotal.times = {};
  slot.subtotal.cpu = {};
  slot.from_ns = end_ns - 1;
  if (end_ns > worker.last_end_ns) {
    slot.to_ns = trace::SaturatingAdd(end_ns, part_ns_ / kSlicesInBatch);
  } else if (end_ns > worker.first_start_ns) {
    slot.to_ns = worker.ends_ns[BatchOf(worker, end_ns)];
  } else {
    slot.to_ns = worker.first_start_ns;
  }
}

// This bounds the waiting spans of a worker with very long steps, or with none.
void PerStepStats::StopWaiting(Worker& worker) {
  if (worker.steps == 0) {
    for (const Subtotal& subtotal : worker.waiting) {
      worker.first_start_ns = std::max(worker.first_start_ns, subtotal.end_ns);
    }
  } else {
    for (const Subtotal& subtotal : worker.waiting)
      Count(subtotal, PartOf(subtotal.end_ns), worker);
  }
  worker.waiting.clear();
}

void PerStepStats::Add(const trace::EventBatch& events) {
  Worker& worker = workers_[events.worker];
  if (std::ranges::find(events.names, Kind::kStep, &trace::Name::kind) != events.names.end()) {
    for (const trace::Event& event : events.events) {
      if (events.names[event.name].kind == Kind::kStep && !event.cut()) AddStep(event, worker);
    }
    for (const Subtotal& subtotal : std::exchange(worker.waiting, {}))
      AssignToBatch(subtotal, worker);
  }
  slots_.assign(events.names.size(), {});
  for (const trace::Event& event : events.events) {
    if (event.cut()) continue;
    Slot& slot = slots_[event.name];
    if (event.end_ns <= slot.from_ns || event.end_ns > slot.to_ns) [[unlikely]] {
      Restart(slot, events.names[event.name], event.end_ns, worker);
    }
    slot.subtotal.times.self_ns += event.self_ns;
    slot.subtotal.times.total_ns += event.duration_ns();
    if (event.depth == 0 && event.has_split) {
      const trace::TimeSplit split = trace::TimeSplit::Of(event);
      slot.subtotal.cpu.running_ns += split.running_ns;
      slot.subtotal.cpu.preempted_ns += split.preempted_ns;
    }
  }
  for (const Slot& slot : slots_) {
    if (slot.used) AssignToBatch(slot.subtotal, worker);
  }
  if (worker.waiting.size() > std::max(kMaxWaiting / workers_.size(), kMinWaiting)) {
    StopWaiting(worker);
  }
}

std::optional<size_t> PerStepStats::FindSlowest(const Verdict& verdict) const {
  for (const Finding& finding : verdict.findings) {
    const bool stays =
        finding.kind == FindingKind::kStraggler || finding.kind == FindingKind::kUnbalancedStage;
    if (stays && !finding.workers.empty() && workers_[finding.workers[0]].steps > 0) {
      return finding.workers[0];
    }
  }
  std::optional<std::pair<int64_t, size_t>> least;
  for (size_t i = 0; i < workers_.size(); ++i) {
    if (workers_[i].steps == 0) continue;
    uint64_t collective_ns = 0;
    for (const auto& [op, times] : workers_[i].ops) {
      if (ops_[op].collective) collective_ns += times.total_ns;
    }
    const std::pair candidate(Mean(collective_ns, workers_[i].steps), i);
    if (!least || candidate < *least) least = candidate;
  }
  return least ? std::optional(least->second) : std::nullopt;
}

PerStep PerStepStats::Finish(const Verdict& verdict) const {
  PerStep result{.slowest = FindSlowest(verdict)};
  const uint64_t steps = std::reduce(steps_.begin(), steps_.end());
  if (steps == 0) return result;
  // Time in a batch in which no step ends goes to the next.
  const auto means = [this](const Sums& sums) {
    std::vector<int64_t> batches;
    uint64_t sum = 0;
    for (size_t i = 0; i < kBatches; ++i) {
      sum += sums[i];
      if (steps_[i] > 0) batches.push_back(Mean(std::exchange(sum, 0), steps_[i]));
    }
    return batches;
  };
  for (const uint64_t count : steps_) {
    if (count > 0) result.batch_steps.push_back(static_cast<int64_t>(count));
  }
  result.batch_step_ns = means(step_ns_);
  result.batch_between_ns = means(between_ns_);

  std::vector<OpPerStep> ops(ops_.size());
  std::vector<bool> in_steps(ops_.size());
  for (size_t i = 0; i < workers_.size(); ++i) {
    const Worker& worker = workers_[i];
    result.cpu.emplace_back();
    if (worker.cpu.running_ns > 0) {
      result.cpu.back() = {Mean(worker.cpu.running_ns, worker.steps),
                           Mean(worker.cpu.preempted_ns, worker.steps)};
    }
    for (const auto& [op, times] : worker.ops) {
      in_steps[op] = true;
      ops[op].max_total_ns = std::max(ops[op].max_total_ns, Mean(times.total_ns, worker.steps));
      if (i == result.slowest) ops[op].slowest_self_ns = Mean(times.self_ns, worker.steps);
    }
  }
  for (size_t i = 0; i < ops_.size(); ++i) {
    if (!in_steps[i]) continue;
    const Op& op = ops_[i];
    OpPerStep& row = result.ops.emplace_back(std::move(ops[i]));
    row.name = op.name;
    row.collective = op.collective;
    row.self_ns = Mean(std::reduce(op.self_ns.begin(), op.self_ns.end()), steps);
    row.batch_self_ns = means(op.self_ns);
  }
  std::ranges::sort(result.ops, [](const OpPerStep& a, const OpPerStep& b) {
    return std::tie(b.self_ns, a.name) < std::tie(a.self_ns, b.name);
  });
  for (size_t i = kMaxOpsWithBatches; i < result.ops.size(); ++i) result.ops[i].batch_self_ns = {};
  return result;
}

}  // namespace profctl::analysis
