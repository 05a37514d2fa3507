// When the pace of steps changed, and which long steps are a job's routine.

#ifndef PROFCTL_ANALYSIS_STEPS_PACE_H_
#define PROFCTL_ANALYSIS_STEPS_PACE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trace/model/step_summary.h"

namespace profctl::analysis {

// Cuts the steps that stand out alone, as one with a checkpoint does, down to their neighbours.
std::vector<double> WithoutSpikes(std::span<const int64_t> steps_ns);

// The standard deviation of values about their level, even if that changes.
double NoiseOf(std::span<const double> values);

// The first step of those since the pace last changed, or 0.
size_t FindLastChange(std::span<const int64_t> steps_ns);

// The first run from which `part` has been `now_ns` a step, and no longer `excess_ns` less. No step
// counts as further off than `most_ns`. `history` is not empty.
size_t FindOnset(const trace::StepHistory& history, int64_t trace::StepRun::* part, double now_ns,
                 double excess_ns, double most_ns);

// What a step took when the job ran well, before `until_ns`. Steps that were recorded count only if
// `with_recorded`.
std::optional<double> PastStepNs(const trace::StepHistory& history, int64_t until_ns,
                                 bool with_recorded);

// Whether a long step comes when earlier ones of its like say that the next is due. With `is_over`
// false, `step.ns` is only what it has taken so far.
bool IsPeriodic(const trace::StepHistory& history, const trace::StepRun& step, int64_t usual_ns,
                bool is_over);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_STEPS_PACE_H_
