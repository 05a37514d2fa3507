// What came of asking one port who it is.

#ifndef PROFCTL_CLIENT_DISCOVERY_CONTACT_H_
#define PROFCTL_CLIENT_DISCOVERY_CONTACT_H_

#include <memory>
#include <optional>

#include "client/discovery/job_filter.h"
#include "client/transport/failure.h"
#include "client/transport/transport.h"
#include "profctl/v1/profiler.pb.h"
#include "rpc/address.h"

namespace profctl::client {

struct Contact {
  rpc::Address address;
  bool from_bare_host = false;
  std::optional<Failure> failure;
  // It is TensorFlow's or JAX's own profiler server, and has a connection. Its `failure` is for
  // whoever needs an agent.
  bool stock = false;
  // These two where it answered.
  v1::StatusResponse reply;
  std::unique_ptr<Connection> connection;
  JobClue clue;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_CONTACT_H_
