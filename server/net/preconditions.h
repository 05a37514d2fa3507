// gRPC aborts the process if it cannot start. This finds out beforehand, as far as that can be
// done, so that the job gets an error in place of that. On the caller's thread.

#ifndef PROFCTL_SERVER_NET_PRECONDITIONS_H_
#define PROFCTL_SERVER_NET_PRECONDITIONS_H_

#include "absl/status/status.h"

namespace profctl::server {

absl::Status CheckGrpcCanStart();

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_PRECONDITIONS_H_
