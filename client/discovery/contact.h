// The result of asking one port for its worker's status.

#ifndef PROFCTL_CLIENT_DISCOVERY_CONTACT_H_
#define PROFCTL_CLIENT_DISCOVERY_CONTACT_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "client/discovery/job_filter.h"
#include "client/transport/connection.h"
#include "client/transport/failure.h"
#include "profctl/v1/profiler.pb.h"
#include "rpc/address.h"

namespace profctl::client {

// Times are on MonotonicNs.
struct Contact {
  bool ever_answered() const { return heard_ns != 0; }
  bool live() const { return ever_answered() && !failure; }
  bool unreachable() const {
    return failure && failure->status == trace::WorkerStatus::kUnreachable;
  }
  // Negative if the worker has no rank.
  int32_t rank() const { return reply.worker().has_rank() ? reply.worker().rank() : -1; }

  rpc::Address address;
  bool from_bare_host = false;
  // The user who listens there. It is known only on this host.
  std::optional<uid_t> owner;
  // The port is not the job's, on a bare host where the job's workers have answered.
  bool stranger = false;
  // Why the latest attempt failed. While polling, an overdue answer is a timeout with no message.
  std::optional<Failure> failure;
  // The port is TensorFlow's or JAX's own profiler server. `failure` then has the message for the
  // subcommands that need an agent.
  bool stock = false;
  // The latest answer, when it was asked for and when it arrived. A later failure keeps them.
  v1::StatusResponse reply;
  int64_t asked_ns = 0;
  int64_t heard_ns = 0;
  // When the first request since that answer was made.
  std::optional<int64_t> due_since_ns;
  std::unique_ptr<Connection> connection;
  JobEvidence job;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_CONTACT_H_
