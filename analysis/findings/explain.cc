#include "analysis/findings/explain.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "analysis/findings/explained_cuts.h"
#include "analysis/findings/locate.h"
#include "analysis/findings/step_profile.h"
#include "analysis/quantiles.h"
#include "base/status_macros.h"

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

// The deepest of the names that explain nearly all of the gap, or else half of it.
std::optional<std::string> Deepest(const StepProfile::ByName& slow,
                                   const StepProfile::ByName& usual, double gap) {
  for (const double share : {kNearlyAllOfGap, kHalfOfGap}) {
    std::optional<std::tuple<double, double, std::string>> best;
    for (const auto& [name, time] : slow) {
      const std::tuple candidate(time.depth(), -time.total, name);
      if (time.total - StepProfile::Lookup(usual, name).total >= share * gap &&
          (!best || candidate > *best)) {
        best = candidate;
      }
    }
    if (best && gap > 0) return std::get<2>(*best);
  }
  return std::nullopt;
}

// An evaluation or a checkpoint that explains half of the gap says more than any span inside it.
std::optional<std::string> BlamedSpan(const StepProfile& slow, const StepProfile& usual,
                                      double gap) {
  StepProfile::ByName routines;
  for (const auto& [name, time] : slow.spans) {
    const SpanRole role = RoleOf({trace::Kind::kSpan, name});
    if (role == SpanRole::kEvaluation || role == SpanRole::kCheckpoint) routines[name] = time;
  }
  const std::optional<std::string> routine = Deepest(routines, usual.spans, gap);
  return routine ? routine : Deepest(slow.spans, usual.spans, gap);
}

Cause CauseOf(const Time& there, const Time& elsewhere) {
  const double known = there.known - elsewhere.known;
  if (known <= 0 || known < kHalfOfGap * (there.total - elsewhere.total)) return Cause::kUnknown;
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
    most = std::max(most, {time.total - StepProfile::Lookup(usual, name).total, name});
  }
  return most;
}

// Names the kernel that is slower by the most, or a span whose kernels explain far more together.
void BlameGpu(const StepProfile& slow, const StepProfile& usual, Finding& finding) {
  const auto [kernel_ns, kernel] = MostExcess(slow.kernels, usual.kernels);
  const auto [span_ns, span] = MostExcess(slow.launchers, usual.launchers);
  const bool is_span = span_ns > kLauncherFactor * kernel_ns;
  const auto times = is_span ? &StepProfile::launchers : &StepProfile::kernels;
  const std::string& name = is_span ? span : kernel;
  if (name.empty()) return;
  finding.where = name;
  finding.there_ns =
      static_cast<int64_t>(StepProfile::Lookup(slow.*times, name).total / slow.cells);
  finding.elsewhere_ns =
      static_cast<int64_t>(StepProfile::Lookup(usual.*times, name).total / usual.cells);
}

// A GPU's clocks are to blame if they are lowered for a reason that its peer's are not.
bool IsThrottled(const JobModel& model, const Suspect::Example& example) {
  return (model.worker(example.slow.row).ThrottleReasons() &
          ~model.worker(example.usual.row).ThrottleReasons()) != 0;
}

void BlameHost(const StepProfile& slow, const StepProfile& usual, double gap, Finding& finding) {
  finding.cause = CauseOf(slow.Whole(), usual.Whole());
  const auto blame = [&](const std::string& name, const Time& there, const Time& elsewhere) {
    finding.where = name;
    finding.there_ns = static_cast<int64_t>(there.total / slow.cells);
    finding.elsewhere_ns = static_cast<int64_t>(elsewhere.total / usual.cells);
    if (const Cause cause = CauseOf(there, elsewhere); cause != Cause::kUnknown) {
      finding.cause = cause;
    }
  };
  if (slow.collections.total - usual.collections.total >= kHalfOfGap * gap) {
    blame(slow.collection_name, slow.collections, usual.collections);
    finding.cause = Cause::kGc;
  } else if (const std::optional<std::string> span = BlamedSpan(slow, usual, gap)) {
    blame(*span, StepProfile::Lookup(slow.spans, *span), StepProfile::Lookup(usual.spans, *span));
  }

  // Samples count CPU time, so they explain a gap only where they fill it.
  const double sampled = slow.samples.total - usual.samples.total;
  if ((finding.cause != Cause::kCompute && finding.cause != Cause::kUnknown) ||
      sampled < kHalfOfGap * gap || slow.samples.count - usual.samples.count < kLeastSamples) {
    return;
  }
  finding.cause = Cause::kCompute;
  finding.place = {.function = Deepest(slow.functions, usual.functions, sampled).value_or(""),
                   .is_executing = false};
}

void Conclude(const JobModel& model, const StepProfile& slow, const StepProfile& usual,
              Suspect& suspect) {
  // The steps may be as long as the usual ones, where those are slow in another part.
  const int64_t least_ns =
      std::ranges::min(suspect.examples, {}, &Suspect::Example::excess_ns).excess_ns;
  const double gap = std::max(slow.own_ns - usual.own_ns,
                              static_cast<double>(std::max<int64_t>(least_ns, 1)) * slow.cells);
  Finding& finding = suspect.finding;
  finding.where = trace::kStepName;
  finding.there_ns = static_cast<int64_t>(slow.own_ns / slow.cells);
  finding.elsewhere_ns = static_cast<int64_t>(std::max(slow.own_ns - gap, 0.0) / slow.cells);
  if (suspect.side == Side::kHost) return BlameHost(slow, usual, gap, finding);
  finding.on_gpu = true;
  finding.is_lower_bound =
      std::ranges::any_of(model.Pieces(Side::kDevice, suspect.examples[0].usual),
                          [](const Piece& piece) { return piece.unseen_ns > 0; });
  finding.cause = IsThrottled(model, suspect.examples[0]) ? Cause::kThrottled : Cause::kCompute;
  BlameGpu(slow, usual, finding);
}

// Goes from the data span down into whichever holds nearly all of its wait.
void Narrow(const StepProfile& profile, Finding& finding) {
  const auto part = finding.cause == Cause::kBlocked ? &Time::blocked : &Time::total;
  const double all = StepProfile::Lookup(profile.spans, finding.where).*part;
  for (size_t depth = 0; depth < trace::kMaxDepth && all > 0; ++depth) {
    const auto inner = std::ranges::find_if(profile.spans, [&](const auto& span) {
      return span.second.parent == finding.where && span.second.*part >= kNearlyAllOfGap * all;
    });
    if (inner == profile.spans.end()) return;
    finding.where = inner->first;
    finding.there_ns = static_cast<int64_t>(inner->second.total / profile.cells);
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

StepProfile::Thread ThreadOf(const WorkerRecords& worker, uint32_t tid) {
  using Thread = StepProfile::Thread;
  if (!worker.TakesSteps(tid)) return worker.WorksOnSteps(tid) ? Thread::kBackward : Thread::kOther;
  const bool delegates = !worker.backward_tids.empty() && !worker.backward_tids.contains(tid);
  return delegates ? Thread::kDelegating : Thread::kMain;
}

absl::Status ReadProfiles(ReadEvents read, const JobModel& model,
                          const std::map<size_t, Readings>& readings) {
  if (readings.empty()) return absl::OkStatus();
  trace::Selection selection;
  for (const auto& [worker, cells] : readings) selection.workers.push_back(worker);
  selection.wants_chunk = [&readings](size_t worker, int64_t from_ns, int64_t to_ns) {
    const auto next = readings.at(worker).lower_bound(from_ns);
    return next != readings.at(worker).end() && next->second.own.start_ns() <= to_ns;
  };
  return read(selection, [&](const trace::EventBatch& batch) {
    const Readings& cells = readings.at(batch.worker);
    std::vector<StepProfile::Thread> threads;
    threads.reserve(batch.tracks.size());
    for (const trace::Track& track : batch.tracks) {
      threads.push_back(ThreadOf(model.records->workers[batch.worker], track.tid));
    }
    for (const trace::Event& event : batch.events) {
      for (auto cell = cells.upper_bound(event.start_ns - (event.duration_ns() == 0 ? 1 : 0));
           cell != cells.end() && cell->second.own.start_ns() < event.end_ns; ++cell) {
        for (StepProfile* profile : cell->second.profiles) {
          profile->Add(batch, event, cell->second.own, threads[event.track]);
        }
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status Explain(ReadEvents read, const JobModel& model, std::vector<Suspect>& suspects) {
  std::map<size_t, Readings> readings;  // By worker.
  const auto add = [&](Cell cell, Side side, StepProfile& profile) {
    profile.cells += 1;
    for (const Piece& piece : model.Pieces(side, cell)) {
      profile.own_ns += static_cast<double>(piece.ns + (side == Side::kHost ? piece.unseen_ns : 0));
    }
    if (side == Side::kDevice) return profile.AddGpuWork(*model.records, model.Launched(cell));
    const OwnTime own(model, cell);
    readings[model.grid.workers[cell.row]]
        .try_emplace(own.end_ns(), Reading{own})
        .first->second.profiles.push_back(&profile);
  };
  std::vector<std::pair<StepProfile, StepProfile>> profiles(suspects.size());
  for (size_t i = 0; i < suspects.size(); ++i) {
    const Suspect& suspect = suspects[i];
    if (suspect.side == Side::kTransfer) continue;
    profiles[i].first.keeps_stretches =
        suspect.finding.kind == FindingKind::kUnbalancedStage && suspect.side == Side::kHost;
    const WorkerRecords& worker = model.records->workers[suspect.finding.workers[0]];
    const uint64_t events_per_example =
        2 * suspects.size() * (1 + (worker.events / worker.steps_seen));
    const auto most =
        std::clamp<size_t>(kMaxEvents / events_per_example, kEnoughSteps, kMaxExamples);
    for (const Suspect::Example& example : Choose(suspect, most)) {
      add(example.slow, suspect.side, profiles[i].first);
      add(example.usual, suspect.side, profiles[i].second);
    }
  }
  RETURN_IF_ERROR(ReadProfiles(read, model, readings));
  bool has_cut_transfers = false;
  const Surroundings surroundings(model);
  for (size_t i = 0; i < suspects.size(); ++i) {
    const auto& [slow, usual] = profiles[i];
    if (slow.cells == 0) continue;
    if (suspects[i].finding.kind == FindingKind::kInputBound) {
      Narrow(slow, suspects[i].finding);
    } else {
      Conclude(model, slow, usual, suspects[i]);
    }
    if (suspects[i].side == Side::kHost) LocateSuspect(model, surroundings, suspects[i]);
    if (slow.keeps_stretches) MoveCuts(model, slow, suspects[i]);
    // Two such edits would cut the same transfers, so only the first suspect gets one.
    if (suspects[i].finding.cause == Cause::kPreempted && suspects[i].is_lasting &&
        !std::exchange(has_cut_transfers, true)) {
      CutTransfers(model, slow, usual, suspects[i]);
    }
  }
  return absl::OkStatus();
}

}  // namespace profctl::analysis
