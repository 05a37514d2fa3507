// Splits each step's time into running, preempted and blocked by the scheduler's statistics, where
// perf events are forbidden. The job's own thread reads them at a step's begin and end. While off,
// each hook is one relaxed load.

#ifndef PROFCTL_AGENT_RECORD_STEP_SPLIT_H_
#define PROFCTL_AGENT_RECORD_STEP_SPLIT_H_

#include <atomic>
#include <cstdint>

#include "profctl/c_api.h"

namespace profctl::agent {

// Returns false if the kernel keeps no such statistics. Only the drain calls these two.
bool StartSplittingSteps();
void StopSplittingSteps();

namespace internal {

// 0 while off, and otherwise different after each start. Relaxed: nothing is published with it.
extern constinit std::atomic<uint32_t> step_split_round;

void BeginStepSplit(profctl_milestone step, uint32_t round);
void EndStepSplit(profctl_milestone step, uint32_t round);
bool HasOpenStep(uint32_t round);

}  // namespace internal

// Whether this thread is inside a step that is being measured.
inline bool IsSplittingStep() {
  const uint32_t round = internal::step_split_round.load(std::memory_order_relaxed);
  return round != 0 && internal::HasOpenStep(round);
}

inline void AfterStepBegins(profctl_milestone step) {
  const uint32_t round = internal::step_split_round.load(std::memory_order_relaxed);
  if (round != 0) internal::BeginStepSplit(step, round);
}

// Does nothing unless `milestone` is the step that this thread began last.
inline void BeforeMilestoneEnds(profctl_milestone milestone) {
  const uint32_t round = internal::step_split_round.load(std::memory_order_relaxed);
  if (round != 0) internal::EndStepSplit(milestone, round);
}

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_STEP_SPLIT_H_
