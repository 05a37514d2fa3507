// Makes one call to every worker, either for its status or to stop its recording.

#ifndef PROFCTL_CLIENT_DISCOVERY_STATUS_H_
#define PROFCTL_CLIENT_DISCOVERY_STATUS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "client/transport/targets.h"
#include "trace/model/capture_info.h"

namespace profctl::client {

// Gives every worker of every job, unless the targets name one. A worker that is being captured
// has the status kBusy. Fails with InvalidArgument as Discover does.
absl::StatusOr<std::vector<trace::WorkerInfo>> AskStatus(const Targets& targets);

// Ends whatever capture each worker of one job is running. One that has none is kLost.
absl::StatusOr<std::vector<trace::WorkerInfo>> StopCaptures(const Targets& targets);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_STATUS_H_
