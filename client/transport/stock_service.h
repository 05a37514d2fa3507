// The calls of /tensorflow.ProfilerService/, which TensorFlow's and JAX's own profiler servers
// answer. They take no token, so a connection to one is made without it. They have no TLS either,
// but a client that was given TLS files never does without: anybody could pose as such a server.

#ifndef PROFCTL_CLIENT_TRANSPORT_STOCK_SERVICE_H_
#define PROFCTL_CLIENT_TRANSPORT_STOCK_SERVICE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "client/transport/connection.h"
#include "client/transport/targets.h"

namespace profctl::client {

inline constexpr char kStockProfile[] = "/tensorflow.ProfilerService/Profile";
inline constexpr char kStockRole[] = "stock profiler server";
inline constexpr size_t kMaxStockReplyBytes = size_t{1} << 30;
inline constexpr size_t kMaxHealthReplyBytes = 1 << 20;

std::unique_ptr<Connection> ConnectToStockServer(EventLoop& loop, const rpc::Address& address,
                                                 const Targets& targets, size_t max_reply_bytes);

// Ends the capture of this session, also one that has yet to begin.
void Terminate(Connection& connection, const std::string& session, int64_t timeout_ns,
               std::function<void(const absl::Status&)> done);

// Succeeds only if a stock server answers, and disturbs no capture.
void CheckHealth(Connection& connection, int64_t timeout_ns,
                 std::function<void(const absl::Status&)> done);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_STOCK_SERVICE_H_
