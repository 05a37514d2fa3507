// A worker's summaries of its latest steps, and coarser ones that reach back a day. It must start
// as zeros, and takes memory only as it fills. One thread adds at a time, and any may read.

#ifndef PROFCTL_AGENT_RECORD_STEP_ARCHIVE_H_
#define PROFCTL_AGENT_RECORD_STEP_ARCHIVE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "agent/record/latest_values.h"
#include "trace/model/step_summary.h"

namespace profctl::agent {

class StepArchive {
 public:
  void Add(const trace::StepSummary& step, int64_t wait_ns);

  // The last `count` steps that ended by `until_ns`, of those that began at `from_ns` or later.
  std::vector<trace::StepSummary> Latest(size_t count, int64_t from_ns, int64_t until_ns) const;
  trace::StepHistory History() const;

 private:
  // A run takes steps until it lasts this long.
  static constexpr int64_t kFineNs = 1'000'000'000;
  static constexpr int64_t kCoarseNs = 30'000'000'000;

  LatestValues<trace::StepSummary, trace::kMaxStepSummaries> steps_;
  LatestValues<trace::StepRun, trace::kMaxStepSummaries> singles_;
  LatestValues<trace::StepRun, 3600> fine_;
  LatestValues<trace::StepRun, 3000> coarse_;
  trace::StepRun next_fine_;
  trace::StepRun next_coarse_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_STEP_ARCHIVE_H_
