// Puts a failed call into the user's terms: which kind of failure, its cause, and what to do next.

#ifndef PROFCTL_CLIENT_TRANSPORT_FAILURE_H_
#define PROFCTL_CLIENT_TRANSPORT_FAILURE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/transport/targets.h"
#include "trace/model/capture_info.h"

namespace profctl::client {

struct Failure {
  trace::WorkerStatus status;
  std::string message;
  bool whole_host = false;  // No other port of the host would do better.
  bool out_of_descriptors = false;
};

// The error for a server that this client does not accept. ExplainFailure keeps its words.
absl::Status RefusedHere(std::string_view message);

// Whether a call over TLS failed as it does where the server speaks plain text.
bool MayLackTls(const absl::Status& error);

// Explains a call to `address` that failed before the worker had started to record.
Failure ExplainFailure(const absl::Status& failed, const rpc::Address& address,
                       const Targets& targets);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_FAILURE_H_
