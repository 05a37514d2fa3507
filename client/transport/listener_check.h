// Keeps a connection without TLS from taking another user's listener on this host for a worker.
//
// gRPC does not show its sockets, and reconnects by itself. So the check finds the listener before
// gRPC connects, and looks again when a reply has come. While that same socket listens, no other
// user can have taken a connection to its address. Thread-compatible.

#ifndef PROFCTL_CLIENT_TRANSPORT_LISTENER_CHECK_H_
#define PROFCTL_CLIENT_TRANSPORT_LISTENER_CHECK_H_

#include <sys/types.h>

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/transport/access.h"
#include "rpc/address.h"
#include "rpc/socket_owner.h"

namespace profctl::client {

class ListenerCheck {
 public:
  // `address` has a port.
  ListenerCheck(const rpc::Address& address, const ConnectOptions& options);

  // The listener's user, if the address is this host's and has a listener.
  std::optional<uid_t> owner() const;

  // Why no connection may be made, if so.
  const absl::Status& refusal() const { return refusal_; }

  // Fails if a reply that has just come may be from another listener.
  absl::Status CheckReply() const;

 private:
  rpc::Address address_;
  absl::StatusOr<rpc::LocalListener> listener_;
  absl::Status refusal_;
  bool checks_replies_ = false;
};

// "user 1001", for a message.
std::string DescribeUser(uid_t user);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_LISTENER_CHECK_H_
