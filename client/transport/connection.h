// The calls that a client makes to one worker. An EventLoop drives them.
//
//   EventLoop loop;
//   Connection connection(loop, address, options);
//   connection.Status({}, timeout_ns, [](absl::StatusOr<v1::StatusResponse> reply) { ... });
//   while (!done) loop.RunUntil(MonotonicNs() + 1'000'000);
//
// Callbacks run inside RunUntil, and may destroy their own connection. A failed call gives gRPC's
// code and message, DataLoss for a reply that no agent would send, or the error of a ListenerCheck.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_TRANSPORT_CONNECTION_H_
#define PROFCTL_CLIENT_TRANSPORT_CONNECTION_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "client/transport/access.h"
#include "client/transport/event_loop.h"
#include "rpc/address.h"
#include "trace/clock/clock_model.h"

namespace profctl::v1 {
class ProfileRequest;
class ProfileResponse;
class StartRequest;
class StartResponse;
class StatusRequest;
class StatusResponse;
}  // namespace profctl::v1

namespace profctl::client {

class Connection {
 public:
  // `address` has a port. Connects at the first call.
  Connection(EventLoop& loop, const rpc::Address& address, const ConnectOptions& options);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  // Cancels every call. No callback runs afterwards.
  ~Connection();

  // The user who listened at the address when this was made. It is known only on this host.
  std::optional<uid_t> owner() const;

  void Status(const v1::StatusRequest& request, int64_t timeout_ns,
              std::function<void(absl::StatusOr<v1::StatusResponse>)> done);

  // Only one ping may be under way. `done` gets nothing if the worker cannot be pinged any more.
  void Ping(std::function<void(std::optional<trace::Ping>)> done);

  // The next response is not read until `take` has returned.
  void Profile(const v1::ProfileRequest& request,
               std::function<void(const v1::ProfileResponse&)> take,
               std::function<void(absl::Status)> done);

  void Dump(std::function<void(const v1::ProfileResponse&)> take,
            std::function<void(absl::Status)> done);

  void Snapshot(int64_t last_ns, std::function<void(const v1::ProfileResponse&)> take,
                std::function<void(absl::Status)> done);

  void Start(const v1::StartRequest& request, int64_t timeout_ns,
             std::function<void(absl::StatusOr<v1::StartResponse>)> done);

  // `done` gets whether there was such a capture.
  void Stop(uint64_t capture_id, int64_t timeout_ns,
            std::function<void(absl::StatusOr<bool>)> done);

  // `end_ns` is on the worker's clock. Nothing tells whether it worked.
  void Shorten(uint64_t capture_id, int64_t end_ns, int64_t timeout_ns);

  // Calls a unary method of any other service, by its path and with its messages encoded.
  void Invoke(const char* method, const std::string& request, int64_t timeout_ns,
              std::function<void(absl::StatusOr<absl::Cord>)> done);

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_CONNECTION_H_
