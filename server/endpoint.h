// The agent's own gRPC server: the Profiler service, TensorFlow's, reflection and health, on one
// port.

#ifndef PROFCTL_SERVER_ENDPOINT_H_
#define PROFCTL_SERVER_ENDPOINT_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "agent/worker/settings.h"

namespace profctl::server {

class Endpoint {
 public:
  // Do not call it in a forked child: see agent::CheckNotForked.
  static absl::StatusOr<std::unique_ptr<Endpoint>> Start(const agent::Settings& settings);

  // Delivers what a running capture has recorded, and stops serving, within a second. Not for a
  // forked child, which must leak the endpoint.
  virtual ~Endpoint() = default;

  virtual uint16_t port() const = 0;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_ENDPOINT_H_
