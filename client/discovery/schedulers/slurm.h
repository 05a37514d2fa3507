// The hosts of a Slurm job, through the user's own squeue and sinfo. As thread-safe as RunTool.

#ifndef PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_SLURM_H_
#define PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_SLURM_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "client/discovery/found.h"

namespace profctl::client {

// `job_id` is `12`, an array's task `12_3` or a heterogeneous job's component `12+1`, and may end
// with a step: `12.0`.
absl::StatusOr<FoundHosts> FindSlurmHosts(std::string_view job_id);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_SCHEDULERS_SLURM_H_
