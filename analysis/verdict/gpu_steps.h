// A host runs ahead of its GPU, and a collective's span ends once its kernel is queued. So ranks
// that communicate in kernels wait for each other on their GPUs, and are judged there.

#ifndef PROFCTL_ANALYSIS_VERDICT_GPU_STEPS_H_
#define PROFCTL_ANALYSIS_VERDICT_GPU_STEPS_H_

#include <cstdint>
#include <span>

#include "analysis/verdict/milestones.h"

namespace profctl::analysis {

// Cuts each data span to the time in which its worker's GPU had nothing to do. Where a worker has
// communication kernels, makes those its collectives, and ends each step with its last work.
void MoveToGpus(Milestones& milestones);

// After that: a step as the host took it, with the gap before it.
Step HostStepOf(const WorkerMilestones& worker, const Step& step);

// What the host launched in such a step.
std::span<const GpuWork> LaunchedIn(const WorkerMilestones& worker, const Step& host_step);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_GPU_STEPS_H_
