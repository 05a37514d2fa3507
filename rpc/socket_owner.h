// Asks the kernel which user owns the other end of a TCP connection within this host. Thread-safe.

#ifndef PROFCTL_RPC_SOCKET_OWNER_H_
#define PROFCTL_RPC_SOCKET_OWNER_H_

#include <sys/types.h>

#include "absl/status/statusor.h"

namespace profctl::rpc {

// The user of the socket that `connected` is connected to. Fails wherever the kernel cannot say:
// for a peer on another host, one that has not yet accepted the connection or has closed it, and a
// user that this user namespace does not map.
absl::StatusOr<uid_t> PeerUser(int connected);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_SOCKET_OWNER_H_
