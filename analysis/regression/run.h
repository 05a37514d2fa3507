// What the gate knows of one run of a job. It comes from the summary's JSON also where the file is
// a capture, so a capture and its saved summary give the same answers.

#ifndef PROFCTL_ANALYSIS_REGRESSION_RUN_H_
#define PROFCTL_ANALYSIS_REGRESSION_RUN_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace profctl::analysis {

// Times are for one step of one worker, as in PerStep. Text here holds the job's names: escape it
// for wherever it is shown.
struct Run {
  struct Op {
    bool collective = false;
    double self_ns = 0;
    double slowest_self_ns = 0;
    double max_total_ns = 0;
    std::vector<double> batch_self_ns;  // Empty, or one for each batch.
  };
  // The largest value of a measure, and where it occurred.
  struct Peak {
    double value = 0;
    std::string place;
  };

  std::string path;
  std::vector<std::string> losses;
  int64_t world_size = -1;
  int64_t workers = 0;  // The number of workers with whole steps.
  int64_t steps = 0;    // The most whole steps that one worker has.

  int64_t skipped_steps = 0;  // By --skip-steps, when its summary was made.
  int64_t judged_steps = 0;   // How many the verdict covers.
  int64_t judged_workers = 0;
  // profctl was compiling its PyTorch callback, which took the job's cores.
  bool was_building = false;
  std::set<std::string> hosts;                      // Of the workers with steps.
  std::optional<std::set<std::string>> categories;  // An older summary does not list them.

  // The highest of any worker.
  double fastest_step_ns = 0;
  double median_step_ns = 0;
  double running_ns = 0;
  std::vector<double> preempted_ns;  // For each worker of which it is known.

  std::vector<double> batch_steps;
  std::vector<double> batch_step_ns;
  std::vector<double> batch_between_ns;
  std::map<std::string, Op, std::less<>> ops;
  std::string slowest;  // As "rank 2".
  double waiting_ns = 0;
  double transfer_ns = 0;

  Peak step_p99_ns;
  std::optional<Peak> memory_bytes;  // A lower bound.
  std::optional<double> memory_upper_bound_bytes;

  std::string hang;  // The first such finding, if there is one.
  bool undecided = false;
  std::vector<std::string> caveats;
  // This covers only the findings that blame some ranks.
  double straggler_cost_ns = 0;
  double noise_cost_ns = 0;  // Of a delay that the verdict could not tell from noise.
  std::vector<std::string> findings;
  // By span: the cost of the stragglers that rotate.
  std::map<std::string, double> rotating_cost_ns;
};

// Reads a capture, or what `summary --json` printed. The latter may be a pipe, and is taken as it
// is: `skip_steps` and `step_span` apply only to a capture.
absl::StatusOr<Run> ReadRun(const std::string& path, uint32_t skip_steps = 0,
                            const std::optional<std::string>& step_span = std::nullopt);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_REGRESSION_RUN_H_
