#include "client/schedulers/slurm.h"

namespace profctl::client {

absl::StatusOr<FoundHosts> FindSlurmHosts(std::string_view /*job_id*/) {
  return absl::UnimplementedError("");
}

}  // namespace profctl::client
