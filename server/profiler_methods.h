// The service profctl.v1.Profiler on the agent's own server.

#ifndef PROFCTL_SERVER_PROFILER_METHODS_H_
#define PROFCTL_SERVER_PROFILER_METHODS_H_

#include <vector>

#include "server/grpc/method.h"
#include "server/net/secrets.h"
#include "server/net/siblings.h"
#include "server/service/service.h"

namespace profctl::server {

// The first three must outlive the methods.
void AddProfilerMethods(const ProfilerService& service, Siblings& siblings, const Secrets& secrets,
                        std::vector<Method>& methods);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_PROFILER_METHODS_H_
