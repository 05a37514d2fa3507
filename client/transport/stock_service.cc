#include "client/transport/stock_service.h"

#include <utility>

#include "profctl/v1/tensorflow_profiler.pb.h"

namespace profctl::client {

std::unique_ptr<Connection> ConnectToStockServer(EventLoop& loop, const rpc::Address& address,
                                                 const Targets& targets, size_t max_reply_bytes) {
  ConnectOptions options = ForServerWithoutToken(targets.connect);
  options.max_reply_bytes = max_reply_bytes;
  return std::make_unique<Connection>(loop, address, options);
}

void Terminate(Connection& connection, const std::string& session, int64_t timeout_ns,
               std::function<void(const absl::Status&)> done) {
  v1::TfTerminateRequest request;
  request.set_session_id(session);
  connection.Invoke("/tensorflow.ProfilerService/Terminate", request.SerializeAsString(),
                    timeout_ns,
                    [done = std::move(done)](const auto& reply) { done(reply.status()); });
}

// The server remembers each session that it was told to end, so this is always the same one.
void CheckHealth(Connection& connection, int64_t timeout_ns,
                 std::function<void(const absl::Status&)> done) {
  Terminate(connection, "profctl-no-such-session", timeout_ns, std::move(done));
}

}  // namespace profctl::client
