// Simulates a distributed job with planted faults, writes its capture, and tells the truth about
// it.
//
//   const JobSpec spec{.seed = 7, .ranks = 16, .faults = {{FaultKind::kBlocked, /*size=*/0.3}}};
//   absl::StatusOr<Truth> truth = SimulateJob(spec, "job.pctl");
//
// A worker's index in the capture is its rank.

#ifndef PROFCTL_TESTS_SUPPORT_SIMULATED_JOB_H_
#define PROFCTL_TESTS_SUPPORT_SIMULATED_JOB_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/verdict.h"
#include "tests/support/job_spec.h"

namespace profctl::testing {

struct FaultTruth {
  analysis::FindingKind kind = analysis::FindingKind::kStraggler;
  std::vector<int> ranks;  // In order.
  // For a slow link, the ranks that have a slow transfer, its own included.
  std::vector<int> neighbours;
  std::vector<std::string> where;  // The spans that hold the added time. Mostly there is one.
  analysis::Cause cause = analysis::Cause::kCompute;
};

struct Truth {
  std::vector<FaultTruth> faults;  // One for each of JobSpec::faults.
  int64_t mean_step_ns = 0;
  // How much shorter the mean step is with the same noise and no fault.
  int64_t cost_ns_per_step = 0;
  uint64_t spans = 0;  // Those before the window included.

  double cost_share() const {
    return mean_step_ns > 0
               ? static_cast<double>(cost_ns_per_step) / static_cast<double>(mean_step_ns)
               : 0;
  }
};

// Whether a capture of such a job holds enough to tell who has the fault. For example, a slow link
// in a job with one group slows every transfer alike.
bool HasClearTruth(Topology topology, FaultKind fault, int ranks);

absl::StatusOr<Truth> SimulateJob(JobSpec spec, const std::string& path);

// One line of JSON.
std::string TruthJson(const Truth& truth);

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_SIMULATED_JOB_H_
