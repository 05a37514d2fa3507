#include "client/discovery/tokenless.h"

#include "client/transport/failure.h"
#include "rpc/announcement.h"
#include "rpc/refusals.h"

namespace profctl::client {

absl::Status CheckTokenlessAgent(const Contact& contact, const absl::Status& status) {
  if (status.message() == rpc::kTokenRefusal) {
    return RefusedHere(
        "the worker has a token but did not take TLS, and profctl never sends the token in plain "
        "text; upgrade the worker's profctl, or give the port of a profctl::GrpcService its "
        "credentials(). A worker also does that while this host floods it");
  }
  // The connection has checked a local listener's user. A tunnel is the user's own too, but
  // anyone may be at its far end, and it makes no announcement.
  const bool own_job = contact.owner && rpc::IsAnnounced(contact.address.ip, *contact.address.port);
  if (!status.ok() || own_job) return status;
  return RefusedHere(
      "the worker has no token, so anybody could be posing as it; give the job the token, or unset "
      "PROFCTL_TOKEN and PROFCTL_TOKEN_FILE here");
}

absl::Status CheckTokenlessStockServer(const Contact& contact) {
  const int port = *contact.address.port;
  if (contact.owner || port < rpc::kFirstPort || port > rpc::kLastPort) return absl::OkStatus();
  return RefusedHere(
      "this answers as TensorFlow's or JAX's own profiler server, which has no token, on a port "
      "that workers use; if that is right, unset PROFCTL_TOKEN and PROFCTL_TOKEN_FILE here");
}

}  // namespace profctl::client
