// The hosts of a Slurm job, through the user's own Slurm commands.

#ifndef PROFCTL_CLIENT_SCHEDULERS_SLURM_H_
#define PROFCTL_CLIENT_SCHEDULERS_SLURM_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "client/hosts/found.h"

namespace profctl::client {

absl::StatusOr<FoundHosts> FindSlurmHosts(std::string_view job_id);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_SCHEDULERS_SLURM_H_
