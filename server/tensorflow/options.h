// Reads TensorFlow's ProfileRequest: what to record, and when. Its paths are never looked at.

#ifndef PROFCTL_SERVER_TENSORFLOW_OPTIONS_H_
#define PROFCTL_SERVER_TENSORFLOW_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/consumers/consumer.h"
#include "agent/record/clock.h"

namespace profctl::v1 {
class TfProfileRequest;
}  // namespace profctl::v1

namespace profctl::server {

// Adds to `warnings` whatever it does not obey. `time_left_ns` is until the call's deadline. Fails
// with InvalidArgument, naming the field.
absl::StatusOr<agent::ConsumerOptions> ReadTensorFlowRequest(const v1::TfProfileRequest& request,
                                                             const agent::Clock& clock,
                                                             std::optional<int64_t> time_left_ns,
                                                             std::vector<std::string>& warnings);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_TENSORFLOW_OPTIONS_H_
