// gRPC's own services, which let a scheduler probe a worker and a stock client learn its methods.

#ifndef PROFCTL_SERVER_GRPC_BUILTINS_H_
#define PROFCTL_SERVER_GRPC_BUILTINS_H_

#include <vector>

#include "server/grpc/method.h"

namespace profctl::server {

// Adds health checks and reflection for the services in `methods`. Reflection lists those that have
// a descriptor in the process.
void AddBuiltins(std::vector<Method>& methods);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_GRPC_BUILTINS_H_
