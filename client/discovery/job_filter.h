// Which jobs' workers are wanted.

#ifndef PROFCTL_CLIENT_DISCOVERY_JOB_FILTER_H_
#define PROFCTL_CLIENT_DISCOVERY_JOB_FILTER_H_

#include <optional>
#include <string>

#include "client/transport/targets.h"

namespace profctl::client {

// What is known of a worker's job. One that does not answer cannot name it, but its siblings can
// tell.
struct JobClue {
  std::optional<std::string> is;
  std::optional<std::string> is_not;
  std::string slurm_job;  // Empty where unknown.
};

class JobFilter {
 public:
  explicit JobFilter(const Targets& targets) : job_(targets.job), hint_(targets.job_hint) {}

  // Once a worker goes by the scheduler's id, that is the job.
  void Notice(const std::string& job);

  // Where there is just one.
  const std::optional<std::string>& job() const { return job_; }

  // True if the clue does not rule it out.
  bool Wants(const JobClue& clue) const;

  // The same, but for this one job.
  JobFilter Narrowed(const std::optional<std::string>& job) const;

 private:
  std::optional<std::string> job_;
  std::optional<std::string> hint_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_JOB_FILTER_H_
