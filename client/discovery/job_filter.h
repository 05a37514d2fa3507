// Decides which jobs' workers are wanted.

#ifndef PROFCTL_CLIENT_DISCOVERY_JOB_FILTER_H_
#define PROFCTL_CLIENT_DISCOVERY_JOB_FILTER_H_

#include <optional>
#include <string>

#include "client/transport/targets.h"

namespace profctl::client {

// What is known of a worker's job. A worker that does not answer cannot name its job, but the other
// workers on its host say whether it is in theirs.
struct JobEvidence {
  std::optional<std::string> is;
  std::optional<std::string> is_not;
  std::string slurm_job;  // Empty where unknown.
};

class JobFilter {
 public:
  explicit JobFilter(const Targets& targets) : job_(targets.job), hint_(targets.job_hint) {}

  // Call this with the job of each worker that answers. If it equals the scheduler's id, only that
  // job is wanted from then on.
  void Notice(const std::string& job);

  // The wanted job, if it is known.
  const std::optional<std::string>& job() const { return job_; }

  // Returns true unless the evidence rules the worker out.
  bool Wants(const JobEvidence& evidence) const;

  // Returns a copy that wants only `job`, if that is set.
  JobFilter Narrowed(const std::optional<std::string>& job) const;

 private:
  std::optional<std::string> job_;
  std::optional<std::string> hint_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_JOB_FILTER_H_
