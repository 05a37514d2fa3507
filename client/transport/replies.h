// Parses what a worker sends, after checking that it is no larger than an agent's would be. Parsed,
// two bytes can take hundreds, so a limit on the size alone is not enough. Thread-safe.

#ifndef PROFCTL_CLIENT_TRANSPORT_REPLIES_H_
#define PROFCTL_CLIENT_TRANSPORT_REPLIES_H_

#include <string_view>

#include "absl/status/status.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace profctl::client {

// `bytes` may still have gRPC's compression. Fields that this version does not know are dropped.
// Fails with DataLoss, and a message that begins with "a reply".
absl::Status ParseReply(std::string_view bytes, google::protobuf::Message& reply);

// The error that ParseReply gives for a reply that is too long.
absl::Status OversizedReply();

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_REPLIES_H_
