// How a client shows who it is, and checks who a worker is.

#ifndef PROFCTL_CLIENT_TRANSPORT_ACCESS_H_
#define PROFCTL_CLIENT_TRANSPORT_ACCESS_H_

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

// TLS credentials that are reloaded when their files change. Thread-safe.
class ClientTls;

struct ConnectOptions {
  std::string token;
  std::shared_ptr<ClientTls> tls;  // Null for plain text.
  bool use_proxy = false;          // Obey grpc_proxy, https_proxy and http_proxy.
  size_t max_reply_bytes = 4 << 20;
};

// Reads the options from the environment. Fails if a file that it names cannot be used.
absl::StatusOr<ConnectOptions> ReadConnectOptions(bool use_proxy);

// The name that the certificate of the worker at `address` must have. `options` must have TLS.
std::string CertificateName(const rpc::Address& address, const ConnectOptions& options);

std::shared_ptr<grpc::ChannelCredentials> MakeCredentials(const rpc::Address& address,
                                                          const ConnectOptions& options,
                                                          grpc::ChannelArguments& arguments);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_ACCESS_H_
