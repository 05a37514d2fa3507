// Reads a ProfileRequest: what to record, and what it asks for that this worker cannot give.

#ifndef PROFCTL_SERVER_SERVICE_REQUEST_H_
#define PROFCTL_SERVER_SERVICE_REQUEST_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "agent/consumers/consumer.h"

namespace profctl::v1 {
class CaptureStarted;
class ProfileRequest;
}  // namespace profctl::v1

namespace profctl::server {

// Fails with InvalidArgument, naming the field. `now_ns` is on the worker's clock.
absl::StatusOr<agent::ConsumerOptions> ReadRequest(const v1::ProfileRequest& request,
                                                   int64_t now_ns);

// Fills in the sources that are running for `consumer`, and what is unavailable.
void ListSources(const v1::ProfileRequest& request, const agent::Consumer& consumer,
                 v1::CaptureStarted& started);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_REQUEST_H_
