// What a command that has a token does with a server that has no TLS, and so cannot show that it
// has the token. The command asks again in plain text, without the token, to learn what the server
// is. It then accepts only what no stranger can pass off as one of the job's workers. Thread-safe.

#ifndef PROFCTL_CLIENT_DISCOVERY_TOKENLESS_H_
#define PROFCTL_CLIENT_DISCOVERY_TOKENLESS_H_

#include "absl/status/status.h"
#include "client/discovery/contact.h"

namespace profctl::client {

// `status` is that of the call in plain text. Returns it, or the reason to refuse the server.
absl::Status CheckTokenlessAgent(const Contact& contact, const absl::Status& status);

// Fails if a stock profiler server at this address may be posing in a worker's place.
absl::Status CheckTokenlessStockServer(const Contact& contact);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_TOKENLESS_H_
