// How a client shows who it is, and checks who a worker is.

#ifndef PROFCTL_CLIENT_ACCESS_H_
#define PROFCTL_CLIENT_ACCESS_H_

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "rpc/address.h"

namespace grpc {
class ChannelArguments;
class ChannelCredentials;
}  // namespace grpc

namespace profctl::client {

struct ConnectOptions {
  std::string token;
  bool use_proxy = false;  // Obey grpc_proxy, https_proxy and http_proxy.
  size_t max_reply_bytes = 4 << 20;
};

// From the environment.
absl::StatusOr<ConnectOptions> ReadConnectOptions(bool use_proxy);

std::shared_ptr<grpc::ChannelCredentials> MakeCredentials(const rpc::Address& address,
                                                          const ConnectOptions& options,
                                                          grpc::ChannelArguments& arguments);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_ACCESS_H_
