// gRPC aborts the process if it cannot start. This checks beforehand, as far as it can, so that the
// job gets an error instead. Call it on the job's thread, since it reads the environment.

#ifndef PROFCTL_SERVER_NET_PRECONDITIONS_H_
#define PROFCTL_SERVER_NET_PRECONDITIONS_H_

#include "absl/status/status.h"

namespace profctl::server {

absl::Status CheckGrpcCanStart();

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_PRECONDITIONS_H_
