#include "analysis/verdict/explain.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "analysis/verdict/gpu_steps.h"
#include "analysis/verdict/quantiles.h"
#include "analysis/verdict/step_profile.h"

namespace profctl::analysis {
namespace {

using Time = StepProfile::Time;

// These bound the second reading.
constexpr size_t kMaxExamples = 200;
constexpr uint64_t kMaxEvents = 3'000'000;

// A cell to read, and the profiles that it counts in.
struct Reading {
  OwnTime own;
  std::vector<StepProfile*> profiles;
};
using Readings = std::map<int64_t, Reading>;  // Of one worker, by their ends.

Time Lookup(const StepProfile::ByName& times, const std::string& name) {
  const auto found = times.find(name);
  return found != times.end() ? found->second : Time();
}

// The deepest of the names that explain nearly all of the gap, or else half of it.
std::optional<std::string> Deepest(const StepProfile::ByName& slow,
                                   const StepProfile::ByName& usual, double gap) {
  for (const double share : {0.8, 0.5}) {
    std::optional<std::tuple<double, double, std::string>> best;
    for (const auto& [name, time] : slow) {
      const std::tuple candidate(time.depth(), -time.total, name);
      if (time.total - Lookup(usual, name).total >= share * gap && (!best || candidate > *best)) {
        best = candidate;
      }
    }
    if (best && gap > 0) return std::get<2>(*best);
  }
  return std::nullopt;
}

Cause CauseOf(const Time& there, const Time& elsewhere) {
  const double known = there.known - elsewhere.known;
  if (known <= 0 || 2 * known < there.total - elsewhere.total) return Cause::kUnknown;
  const double preempted = there.preempted - elsewhere.preempted;
  const double blocked = there.blocked - elsewhere.blocked;
  const double running = known - preempted - blocked;
  if (running >= std::max(preempted, blocked)) return Cause::kCompute;
  return blocked >= preempted ? Cause::kBlocked : Cause::kPreempted;
}

// The name with the most excess, and that.
std::pair<double, std::string> MostExcess(const StepProfile::ByName& slow,
                                          const StepProfile::ByName& usual) {
  std::pair<double, std::string> most;
  for (const auto& [name, time] : slow) {
    most = std::max(most, {time.total - Lookup(usual, name).total, name});
  }
  return most;
}

// Names the kernel that is slower by the most, or a span whose kernels explain far more together.
void BlameGpu(const StepProfile& slow, const StepProfile& usual, Finding& finding) {
  const auto [kernel_ns, kernel] = MostExcess(slow.kernels, usual.kernels);
  const auto [span_ns, span] = MostExcess(slow.launchers, usual.launchers);
  const bool is_span = span_ns > 1.25 * kernel_ns;
  const auto times = is_span ? &StepProfile::launchers : &StepProfile::kernels;
  finding.where = is_span ? span : kernel;
  finding.cause = Cause::kCompute;
  finding.on_gpu = true;
  finding.there_ns = static_cast<int64_t>(Lookup(slow.*times, finding.where).total / slow.cells);
  finding.elsewhere_ns =
      static_cast<int64_t>(Lookup(usual.*times, finding.where).total / usual.cells);
}

void Conclude(const StepProfile& slow, const StepProfile& usual, int64_t least_gap_ns,
              Finding& finding) {
  constexpr double kMinSamples = 5;
  // The steps may be as long as the usual ones, where those are slow in another part.
  const double gap =
      std::max(slow.own_ns - usual.own_ns, static_cast<double>(least_gap_ns) * slow.cells);
  if (gap > 0 && 2 * (slow.gpu_ns - usual.gpu_ns) >= gap) return BlameGpu(slow, usual, finding);
  Time there = slow.Whole();
  Time elsewhere = usual.Whole();
  finding.where = trace::kStepName;
  finding.cause = CauseOf(there, elsewhere);
  if (slow.collections.count > 0 && 2 * (slow.collections.total - usual.collections.total) >= gap) {
    std::tie(finding.where, finding.cause) = std::pair(slow.collection_name, Cause::kGc);
    std::tie(there, elsewhere) = std::pair(slow.collections, usual.collections);
  } else if (const std::optional<std::string> span = Deepest(slow.spans, usual.spans, gap)) {
    finding.where = *span;
    std::tie(there, elsewhere) = std::pair(Lookup(slow.spans, *span), Lookup(usual.spans, *span));
    if (const Cause cause = CauseOf(there, elsewhere); cause != Cause::kUnknown) {
      finding.cause = cause;
    }
  }
  finding.there_ns = static_cast<int64_t>(there.total / slow.cells);
  finding.elsewhere_ns = static_cast<int64_t>(elsewhere.total / usual.cells);

  // Samples count CPU time, so they explain a gap only where they fill it.
  const double sampled = slow.samples.total - usual.samples.total;
  if ((finding.cause != Cause::kCompute && finding.cause != Cause::kUnknown) || 2 * sampled < gap ||
      slow.samples.count - usual.samples.count < kMinSamples) {
    return;
  }
  finding.cause = Cause::kCompute;
  finding.function = Deepest(slow.functions, usual.functions, sampled).value_or("");
}

// Goes from the data span down into whichever holds nearly all of its wait.
void Narrow(const StepProfile& profile, Finding& finding) {
  const auto part = finding.cause == Cause::kBlocked ? &Time::blocked : &Time::total;
  const double all = Lookup(profile.spans, finding.where).*part;
  for (size_t depth = 0; depth < trace::kMaxDepth && all > 0; ++depth) {
    const auto inner = std::ranges::find_if(profile.spans, [&](const auto& span) {
      return span.second.parent == finding.where && span.second.*part >= 0.8 * all;
    });
    if (inner == profile.spans.end()) return;
    finding.where = inner->first;
    finding.there_ns = static_cast<int64_t>(inner->second.total / profile.cells);
  }
}

// A stage has no peer to show which parts of its step are too long, and a pipeline gains only from
// shortening those. They are where the span to blame is.
void MoveCuts(const Schedule& schedule, const StepProfile& profile, Suspect& suspect) {
  const Time time = Lookup(profile.spans, suspect.finding.where);
  const int64_t excess_ns = suspect.examples[0].excess_ns;
  if (time.total < static_cast<double>(excess_ns) * profile.cells) return;
  suspect.cuts.clear();
  const StepGrid& grid = schedule.grid();
  for (const size_t worker : suspect.finding.workers) {
    const auto row =
        static_cast<size_t>(std::ranges::lower_bound(grid.workers, worker) - grid.workers.begin());
    for (size_t column = 0; column < grid.columns(); ++column) {
      size_t stretch = 0;
      for (size_t node = schedule.Begin({row, column}); node < schedule.End({row, column});
           ++node) {
        if (!schedule.nodes()[node].is_own() || stretch == time.by_stretch.size()) continue;
        const int64_t ns = Scale(excess_ns, time.by_stretch[stretch++] / time.total);
        if (ns > 0) suspect.cuts.push_back({node, std::min(ns, schedule.work()[node])});
      }
    }
  }
}

// The largest, where they differ much, and otherwise some from all over the capture.
std::vector<Suspect::Example> Choose(const Suspect& suspect, size_t most) {
  std::vector<Suspect::Example> examples = suspect.examples;
  if (!suspect.is_lasting) {
    std::ranges::stable_sort(examples, std::greater(), &Suspect::Example::excess_ns);
    examples.resize(std::min(examples.size(), most));
  }
  const size_t count = std::min(examples.size(), most);
  for (size_t i = 0; i < count; ++i) examples[i] = examples[i * examples.size() / count];
  examples.resize(count);
  return examples;
}

}  // namespace

absl::Status Explain(trace::CaptureReader& reader, const Milestones& milestones,
                     const Schedule& schedule, std::vector<Suspect>& suspects) {
  const StepGrid& grid = schedule.grid();
  std::map<size_t, Readings> readings;  // By worker.
  const auto add = [&](Cell cell, StepProfile& profile) {
    const OwnTime own(schedule, cell);
    const WorkerMilestones& worker = milestones.workers[grid.workers[cell.row]];
    const Step host_step = HostStepOf(worker, grid.steps[cell.row][cell.column]);
    // Own time on a GPU says nothing of when the host did what.
    const OwnTime host =
        worker.host_steps.empty() ? own : OwnTime(host_step.start_ns, host_step.end_ns);
    profile.AddGpuWork(milestones, LaunchedIn(worker, host_step));
    readings[grid.workers[cell.row]]
        .try_emplace(host.end_ns(), Reading{host})
        .first->second.profiles.push_back(&profile);
    profile.cells += 1;
    profile.own_ns += static_cast<double>(own.Within(own.start_ns(), own.end_ns()));
  };
  std::vector<std::pair<StepProfile, StepProfile>> profiles(suspects.size());
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (suspects[i].finding.cause == Cause::kTransfer) continue;
    profiles[i].first.keeps_stretches = suspects[i].finding.kind == FindingKind::kUnbalancedStage;
    const WorkerMilestones& worker = milestones.workers[suspects[i].finding.workers[0]];
    const uint64_t events_per_example =
        2 * suspects.size() * (1 + (worker.events / worker.steps_seen));
    for (const auto& example :
         Choose(suspects[i],
                std::clamp<size_t>(kMaxEvents / events_per_example, kEnoughSteps, kMaxExamples))) {
      add(example.slow, profiles[i].first);
      add(example.usual, profiles[i].second);
    }
  }

  trace::Selection selection;
  for (const auto& [worker, cells] : readings) selection.workers.push_back(worker);
  selection.wants_chunk = [&readings](size_t worker, int64_t from_ns, int64_t to_ns) {
    const auto next = readings[worker].lower_bound(from_ns);
    return next != readings[worker].end() && next->second.own.start_ns() <= to_ns;
  };
  const auto visit = [&](const trace::EventBatch& batch) {
    const Readings& cells = readings[batch.worker];
    std::vector<bool> is_main;
    is_main.reserve(batch.tracks.size());
    for (const trace::Track& track : batch.tracks) {
      is_main.push_back(milestones.workers[batch.worker].IsMain(track.id));
    }
    for (const trace::Event& event : batch.events) {
      for (auto cell = cells.upper_bound(event.start_ns - (event.duration_ns() == 0 ? 1 : 0));
           cell != cells.end() && cell->second.own.start_ns() < event.end_ns; ++cell) {
        for (StepProfile* profile : cell->second.profiles) {
          profile->Add(batch, event, cell->second.own, is_main[event.track]);
        }
      }
    }
    return absl::OkStatus();
  };
  if (absl::Status read = readings.empty() ? absl::OkStatus() : reader.Read(selection, visit);
      !read.ok())
    return read;
  for (size_t i = 0; i < suspects.size(); ++i) {
    const auto& [slow, usual] = profiles[i];
    Finding& finding = suspects[i].finding;
    if (slow.cells == 0) continue;
    if (finding.kind == FindingKind::kInputBound) {
      Narrow(slow, finding);
    } else {
      Conclude(slow, usual,
               std::ranges::min(suspects[i].examples, {}, &Suspect::Example::excess_ns).excess_ns,
               finding);
    }
    if (slow.keeps_stretches) MoveCuts(schedule, slow, suspects[i]);
  }
  return absl::OkStatus();
}

}  // namespace profctl::analysis
