#include "analysis/model/waits.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "analysis/model/intervals.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"
#include "base/status_macros.h"

namespace profctl::analysis {
namespace {

// A member that waits does so at least from the first of these moments to the second.
Interval ClosingTime(const Collective& collective, std::span<const Match> matches) {
  const Match& match = matches[collective.match];
  const int64_t all_in_ns =
      match.last_start_ns <= collective.end_ns ? match.last_start_ns : collective.start_ns;
  const int64_t end_ns =
      match.ends_late ? std::min(collective.end_ns, match.first_end_ns) : collective.end_ns;
  return {all_in_ns, std::max(all_in_ns, end_ns)};
}

bool LacksWait(const Collective& collective) {
  return collective.form == Collective::Form::kAsync && collective.wait_end_ns < 0;
}

void SetWait(Interval wait, std::span<const Match> matches, Collective& collective) {
  collective.wait_start_ns = std::max(wait.start_ns, collective.call_ns);
  collective.wait_end_ns = std::max(wait.end_ns, collective.call_ns);
  collective.end_ns = std::min(collective.end_ns, collective.wait_end_ns);
  // gloo closes the range of a send or a receive only when it is awaited. So only the time in the
  // wait is known to be transfer.
  const trace::Operation operation = collective.type.operation;
  if (collective.type.end == trace::SpanEnd::kLate &&
      (operation == trace::Operation::kSend || operation == trace::Operation::kReceive)) {
    const int64_t early_ns = collective.wait_start_ns - matches[collective.match].last_start_ns;
    collective.end_ns =
        std::max(collective.end_ns - std::max<int64_t>(early_ns, 0), collective.call_ns);
  }
}

void LinkRecordedWaits(std::span<const Match> matches, WorkerRecords& worker) {
  std::erase_if(worker.waits, [&](const Wait& wait) { return !worker.WorksOnSteps(wait.tid); });
  std::ranges::stable_sort(worker.waits, {}, &Wait::end_ns);
  absl::flat_hash_map<std::pair<uint32_t, int64_t>, Collective*> by_number;
  for (Collective& collective : worker.collectives) {
    if (LacksWait(collective)) by_number[{collective.channel, collective.sequence}] = &collective;
  }
  std::vector<const Wait*> unnamed;
  for (const Wait& wait : worker.waits) {
    if (wait.type != Wait::Type::kCollective) continue;
    if (wait.channel == kNoIndex) unnamed.push_back(&wait);
    const auto node = by_number.extract({wait.channel, wait.sequence});
    if (!node.empty()) SetWait({wait.start_ns, wait.end_ns}, matches, *node.mapped());
  }
  for (Collective& collective : worker.collectives | std::views::filter(LacksWait)) {
    const Interval closing = ClosingTime(collective, matches);
    const auto wait = std::ranges::lower_bound(unnamed, closing.start_ns, {}, &Wait::end_ns);
    if (wait != unnamed.end() && (*wait)->start_ns <= closing.end_ns) {
      SetWait({(*wait)->start_ns, (*wait)->end_ns}, matches, collective);
    }
  }
}

// Keeps the waits for collectives that are long and that no collective on the host explains.
void DropLinkedWaits(WorkerRecords& worker) {
  std::vector<Interval> parts;
  for (const Collective& each : worker.collectives) {
    if (each.form == Collective::Form::kBlocking) parts.push_back({each.call_ns, each.end_ns});
    parts.push_back({each.wait_start_ns, each.wait_end_ns});
  }
  const Intervals linked(std::move(parts));
  std::erase_if(worker.waits, [&](const Wait& wait) {
    return wait.type == Wait::Type::kCollective && (wait.end_ns - wait.start_ns < kLeastWaitNs ||
                                                    linked.Within(wait.start_ns, wait.end_ns) > 0);
  });
}

// Finds the stretch between two edges of spans that each of some moments falls in.
class QuietStretches {
 public:
  struct Stretch {
    Interval time;
    bool is_work;  // It is the whole of a span whose name does not speak of waiting.
  };

  explicit QuietStretches(std::vector<int64_t> moments_ns)
      : moments_ns_(std::move(moments_ns)),
        before_(moments_ns_.size() + 1, {0, 0}),
        after_ns_(moments_ns_.size() + 1, trace::kMaxTimeNs) {
    std::ranges::sort(moments_ns_);
  }

  // `work_until_ns` is the end of the span that starts here, if that span is work.
  void AddEdge(int64_t ns, int64_t work_until_ns = 0) {
    const size_t next = std::ranges::lower_bound(moments_ns_, ns) - moments_ns_.begin();
    before_[next] = std::max(before_[next], {ns, work_until_ns});
    after_ns_[next] = std::min(after_ns_[next], ns);
  }

  // Call it after the last edge.
  void Finish() {
    for (size_t i = 1; i < before_.size(); ++i) before_[i] = std::max(before_[i], before_[i - 1]);
    for (size_t i = after_ns_.size() - 1; i > 0; --i) {
      after_ns_[i - 1] = std::min(after_ns_[i - 1], after_ns_[i]);
    }
  }

  Stretch Around(int64_t moment_ns) const {
    const auto [first, last] = std::ranges::equal_range(moments_ns_, moment_ns);
    const auto [start_ns, work_until_ns] = before_[first - moments_ns_.begin()];
    const int64_t end_ns = after_ns_[last - moments_ns_.begin()];
    return {{start_ns, end_ns}, work_until_ns == end_ns};
  }

 private:
  std::vector<int64_t> moments_ns_;
  // Of the edges up to each moment and after the one before: the last, and the first.
  std::vector<std::pair<int64_t, int64_t>> before_;
  std::vector<int64_t> after_ns_;
};

// A host that shows no waits for its device is taken to wait for its collectives there.
bool NeedsInference(const WorkerRecords& worker, const Collective& collective) {
  return LacksWait(collective) ||
         (collective.form == Collective::Form::kOnGpu && !worker.shows_device_waits &&
          worker.gpu_detail() == GpuDetail::kCollectives);
}

// The moments at which to look: when the last member came, and just before the end.
Interval Probes(const Collective& collective, std::span<const Match> matches) {
  const Interval closing = ClosingTime(collective, matches);
  return {closing.start_ns, std::max(closing.start_ns, closing.end_ns - 1)};
}

void InferWaits(const QuietStretches& quiet, std::span<const Match> matches,
                WorkerRecords& worker) {
  for (size_t i = 0; i < worker.collectives.size(); ++i) {
    Collective& collective = worker.collectives[i];
    const auto step = std::ranges::upper_bound(worker.steps, collective.call_ns, {}, &Step::end_ns);
    if (!NeedsInference(worker, collective) || step == worker.steps.end()) continue;
    const int64_t next_call_ns =
        i + 1 < worker.collectives.size() ? worker.collectives[i + 1].call_ns : trace::kMaxTimeNs;
    const bool on_gpu = collective.form == Collective::Form::kOnGpu;
    if (on_gpu && next_call_ns < collective.end_ns) continue;

    const Interval probes = Probes(collective, matches);
    QuietStretches::Stretch stretch = quiet.Around(probes.end_ns);
    // The thread may have gone on by then: every member's range may close late, and a GPU's clock
    // is mapped onto the host's only so well.
    if (const auto earlier = quiet.Around(probes.start_ns);
        (on_gpu || matches[collective.match].ends_late) &&
        (probes.end_ns >= step->end_ns ||
         earlier.time.duration_ns() >
             std::max(stretch.time.duration_ns(), probes.end_ns - earlier.time.end_ns))) {
      stretch = earlier;
    }
    Interval wait = stretch.time;
    const bool resumes =
        wait.end_ns - collective.end_ns <=
        std::max(kLeastWaitNs, Scale(collective.end_ns - wait.start_ns, kResumeShare));
    // A step does not end without its last collective.
    const bool is_needed = collective.caller_waits || (next_call_ns >= step->end_ns &&
                                                       (on_gpu || wait.start_ns < step->end_ns));
    if (!is_needed && (!resumes || stretch.is_work || wait.duration_ns() < kLeastWaitNs)) continue;
    if (!resumes) wait.end_ns = probes.end_ns + 1;
    if (on_gpu) {
      worker.waits.push_back({wait.start_ns, wait.end_ns, 0, kNoIndex, 0, Wait::Type::kDevice});
    } else {
      SetWait(wait, matches, collective);
    }
  }
  std::ranges::stable_sort(worker.waits, {}, &Wait::end_ns);
}

absl::Status AddSpanEdges(trace::CaptureReader& reader, const Records& records,
                          std::map<size_t, QuietStretches>& quiet) {
  trace::Selection selection;
  for (const auto& [worker, stretches] : quiet) selection.workers.push_back(worker);
  return reader.Read(selection, [&](const trace::EventBatch& batch) {
    QuietStretches& stretches = quiet.at(batch.worker);
    std::vector<bool> on_steps;
    on_steps.reserve(batch.tracks.size());
    for (const trace::Track& track : batch.tracks) {
      on_steps.push_back(records.workers[batch.worker].WorksOnSteps(track.tid));
    }
    for (const trace::Event& event : batch.events) {
      const auto& [kind, name] = batch.names[event.name];
      if (!on_steps[event.track] || trace::IsInstant(kind) || kind == trace::Kind::kCollective) {
        continue;
      }
      const bool is_work = event.self_ns == event.duration_ns() && event.self_ns >= kLeastWaitNs &&
                           !absl::StrContainsIgnoreCase(name, "wait");
      stretches.AddEdge(event.start_ns, is_work ? event.end_ns : 0);
      stretches.AddEdge(event.end_ns);
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status ResolveWaits(trace::CaptureReader& reader, const StepGrid& grid,
                          std::span<const Match> matches, Records& records) {
  std::map<size_t, QuietStretches> quiet;  // By worker.
  for (size_t row = 0; row < grid.rows(); ++row) {
    WorkerRecords& worker = records.workers[grid.workers[row]];
    LinkRecordedWaits(matches, worker);
    std::vector<int64_t> moments_ns;
    bool is_judged = false;
    for (const Collective& collective : worker.collectives) {
      if (!NeedsInference(worker, collective)) continue;
      const Interval probes = Probes(collective, matches);
      moments_ns.insert(moments_ns.end(), {probes.start_ns, probes.end_ns});
      is_judged |= collective.call_ns >= grid.steps[row].front().start_ns &&
                   collective.call_ns < grid.steps[row].back().end_ns;
    }
    if (!is_judged) continue;
    QuietStretches& stretches =
        quiet.try_emplace(grid.workers[row], std::move(moments_ns)).first->second;
    for (const Collective& collective : worker.collectives) stretches.AddEdge(collective.call_ns);
    for (const Step& step : worker.steps) stretches.AddEdge(step.end_ns);
  }
  if (!quiet.empty()) RETURN_IF_ERROR(AddSpanEdges(reader, records, quiet));
  for (auto& [worker, stretches] : quiet) {
    stretches.Finish();
    InferWaits(stretches, matches, records.workers[worker]);
  }
  for (const size_t worker : grid.workers) DropLinkedWaits(records.workers[worker]);
  return absl::OkStatus();
}

}  // namespace profctl::analysis
