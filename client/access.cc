#include "client/access.h"

#include <grpcpp/security/credentials.h>

#include "rpc/token.h"

namespace profctl::client {

absl::StatusOr<ConnectOptions> ReadConnectOptions(bool use_proxy) {
  absl::StatusOr<std::string> token = rpc::LoadToken();
  if (!token.ok()) return token.status();
  return ConnectOptions{.token = *std::move(token), .use_proxy = use_proxy};
}

std::shared_ptr<grpc::ChannelCredentials> MakeCredentials(const rpc::Address& /*address*/,
                                                          const ConnectOptions& /*options*/,
                                                          grpc::ChannelArguments& /*arguments*/) {
  return grpc::InsecureChannelCredentials();
}

}  // namespace profctl::client
