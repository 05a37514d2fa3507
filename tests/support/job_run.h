// Plays a job's plan out step by step, with noise and faults. Runs of one seed have the same noise,
// so the difference between a run with its faults and one without is their true price.
//
// Noise: ranks differ in speed for good (a deviation of 1%). All of them drift together (1.5%) and
// each by itself (0.7%) over several steps, and every span jitters (2%). One step in a hundred on
// each rank has a hiccup, from a Pareto law between 0.5% and 10% of a step. Transfers jitter by 8%.

#ifndef PROFCTL_TESTS_SUPPORT_JOB_RUN_H_
#define PROFCTL_TESTS_SUPPORT_JOB_RUN_H_

#include <cstdint>
#include <vector>

#include "analysis/verdict.h"
#include "tests/support/job_plan.h"
#include "tests/support/job_recorder.h"
#include "tests/support/job_spec.h"

namespace profctl::testing {

// A fault with nothing left to draw.
struct PlantedFault {
  Fault fault;
  analysis::Cause cause = analysis::Cause::kCompute;
};

struct RunResult {
  double mean_step_ns = 0;  // Over the whole steps and all ranks.
  int64_t from_ns = 0;      // A window that cuts the first step and the last.
  int64_t to_ns = 0;
  std::vector<int> paused;  // The ranks that collected garbage in a whole step, in order.
};

// With `fault_free`, the faults are left out, and uneven inputs are all like their step's median.
// `recorder` may be null.
RunResult RunJob(const JobSpec& spec, const JobPlan& plan, const std::vector<PlantedFault>& faults,
                 bool fault_free, JobRecorder* recorder);

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_JOB_RUN_H_
