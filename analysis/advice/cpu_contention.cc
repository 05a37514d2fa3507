// The steps' thread is ready to run and has no CPU. The edit is that it always has one.

#include <algorithm>

#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyCpuContention(const Study& study) {
  const JobModel& model = study.model;
  Remedy remedy = study.RemoveUse(Use::kPreempted);
  remedy.where = trace::kStepName;
  remedy.place = {};
  if (std::ranges::any_of(model.records->workers, &WorkerRecords::is_cgroup_throttled)) {
    remedy.message =
        "steps wait for a CPU, and the job's cgroup throttles it. Raise its CPU limit, or run "
        "fewer threads and processes in it.";
    return remedy;
  }
  remedy.message =
      "steps wait for a CPU. Give the job more CPUs, or run fewer threads and processes beside its "
      "steps, as with OMP_NUM_THREADS and num_workers.";
  if ((model.info().categories & trace::kExtendedCategory) == 0) {
    remedy.message += " --extended shows whether a cgroup's limit is the cause.";
  }
  return remedy;
}

}  // namespace profctl::analysis
