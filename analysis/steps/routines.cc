#include "analysis/steps/routines.h"

#include <algorithm>
#include <map>
#include <vector>

#include "analysis/steps/pace.h"
#include "analysis/steps/summary_model.h"
#include "analysis/thresholds.h"
#include "trace/model/limits.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

bool IsRoutine(SpanRole role) {
  return role == SpanRole::kEvaluation || role == SpanRole::kCheckpoint;
}

// By step number, the most time that a worker spent in routines.
std::map<int64_t, int64_t> TimesInRoutines(const trace::CaptureInfo& info) {
  std::map<int64_t, int64_t> most_ns;
  const auto note = [&most_ns](int64_t number, int64_t ns) {
    most_ns[number] = std::max(most_ns[number], ns);
  };
  trace::StepSummaries summaries;
  for (const trace::WorkerInfo& worker : info.workers) {
    if (!Decode(worker.step_summaries, summaries)) continue;
    std::vector<size_t> parts;
    for (size_t part = 0; part < summaries.parts.size(); ++part) {
      if (IsRoutine(RoleOf(summaries.parts[part]))) parts.push_back(part);
    }
    for (const trace::StepSummary& step : summaries.steps) {
      int64_t ns = 0;
      for (const size_t part : parts) ns += step.parts[part].ns;
      if (ns > 0) note(step.number, ns);
    }
    // The step under way has no parts yet. It counts as a routine while its last phase is one.
    if (worker.step && std::ranges::count(parts, summaries.last_phase) > 0 &&
        summaries.phase_age_ns <
            (summaries.is_in_phase ? kLongTaskNs : std::min(worker.step->age_ns, kMayReturnNs))) {
      note(worker.step->number, worker.step->age_ns);
    }
  }
  return most_ns;
}

}  // namespace

bool NamesRoutine(std::string_view phase) {
  return IsRoutine(RoleOf(trace::Name{trace::Kind::kPhase, phase}));
}

bool AreRoutine(const trace::CaptureInfo& info, const LongSteps& steps, bool trusts_names) {
  const trace::WorkerInfo& worker = info.workers[steps.worker];
  trace::StepSummaries summaries;
  if (!worker.step || !Decode(worker.step_summaries, summaries)) return false;
  const trace::StepHistory history =
      trace::DecodeHistory(worker.step_history).value_or(trace::StepHistory());
  std::map<int64_t, int64_t> named_ns;
  if (trusts_names) named_ns = TimesInRoutines(info);
  size_t count = 0;
  const auto passes = [&](const trace::StepRun& step, bool is_over) {
    if (step.ns < steps.least_ns) return true;
    ++count;
    return named_ns[step.number] > (step.ns - steps.usual_ns) / 2 ||
           IsPeriodic(history, step, steps.usual_ns, is_over);
  };
  for (const trace::StepSummary& step : summaries.steps) {
    const bool is_meant =
        trace::SaturatingAdd(step.start_ns + step.ns, worker.clock_zero_ns) > steps.from_ns;
    if (is_meant && !passes(RunOf(step, 0), /*is_over=*/true)) return false;
  }
  const int64_t age_ns = std::clamp<int64_t>(worker.step->age_ns, 0, trace::kMaxTimeNs);
  const trace::StepRun open{.number = worker.step->number,
                            .start_ns = worker.end_ns - worker.clock_zero_ns - age_ns,
                            .ns = age_ns};
  return passes(open, /*is_over=*/false) && count > 0;
}

}  // namespace profctl::analysis
