// Tries a TCP connection and closes it again, to see whether a port is worth a call. A failed call
// costs gRPC far more time, and its socket stays open long after the call has timed out.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_DISCOVERY_PORT_PROBE_H_
#define PROFCTL_CLIENT_DISCOVERY_PORT_PROBE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace profctl::client {

class PortProbe {
 public:
  // `ip` is numeric. It does not block.
  PortProbe(const std::string& ip, uint16_t port, int64_t timeout_ns);
  PortProbe(const PortProbe&) = delete;
  PortProbe& operator=(const PortProbe&) = delete;
  ~PortProbe();

  // Returns nothing while the probe is under way. An error is the one that a gRPC call would give.
  // OK means that a call is worth making, and not that the port is open.
  std::optional<absl::Status> Poll(int64_t now_ns);

 private:
  const int64_t started_ns_;
  const int64_t timeout_ns_;
  int64_t poll_ns_ = 0;
  int fd_ = -1;
  int error_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_PORT_PROBE_H_
