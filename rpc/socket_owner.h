// Asks the kernel which user owns a TCP socket of this host: the other end of a connection, or a
// listener. Thread-safe.

#ifndef PROFCTL_RPC_SOCKET_OWNER_H_
#define PROFCTL_RPC_SOCKET_OWNER_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace profctl::rpc {

// The user of the socket that `connected` is connected to. Fails wherever the kernel cannot say:
// for a peer on another host, one that has not yet accepted the connection or has closed it, and a
// user that this user namespace does not map.
absl::StatusOr<uid_t> PeerUser(int connected);

// The same for whichever socket of this thread is connected to that loopback address, for a library
// that hides its sockets. It looks at every descriptor, and changes none.
absl::StatusOr<uid_t> LoopbackPeerUser(const std::string& ip, uint16_t port);

// Stands for any user that this user namespace does not map.
inline constexpr uid_t kUnmappedUser = static_cast<uid_t>(-1);

struct LocalListener {
  uid_t user = kUnmappedUser;
  uint64_t inode = 0;  // Tells it from a later listener on the same port.

  bool operator==(const LocalListener&) const = default;
};

// The socket that would take a connection to this numeric address, on loopback or on any other of
// this host's addresses. Fails with NotFound if the kernel shows no listener on loopback. Fails
// with OutOfRange for another host's address, and for another of this host's without a listener,
// since address translation may send such a connection elsewhere.
absl::StatusOr<LocalListener> FindLocalListener(const std::string& ip, uint16_t port);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_SOCKET_OWNER_H_
