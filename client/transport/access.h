// How a client shows who it is, and checks who a worker is. There are three ways: TLS with the
// user's files, in which a token is sent; mutual TLS with keys derived from a token, which is then
// not sent; and plain text, which never carries a token.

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

// TLS credentials. Those from files are reloaded when the files change. Thread-safe.
class ClientTls;

struct ConnectOptions {
  std::string token;
  std::shared_ptr<ClientTls> tls;  // Null for plain text.
  bool tls_from_token = false;
  bool own_user_only = false;  // In plain text, not even root takes another user's listener.
  bool use_proxy = false;      // Obey grpc_proxy, https_proxy and http_proxy.
  size_t max_reply_bytes = 4 << 20;
};

// Reads the options from the environment. Fails if a file that it names cannot be used.
// Deriving keys from a token is slow, so call it once.
absl::StatusOr<ConnectOptions> ReadConnectOptions(bool use_proxy);

// For a server that has no token. TLS with the user's files stays, and TLS from the token goes.
ConnectOptions ForServerWithoutToken(const ConnectOptions& options);

// The name that the certificate of the worker at `address` must have. `options` must have TLS.
std::string CertificateName(const rpc::Address& address, const ConnectOptions& options);

std::shared_ptr<grpc::ChannelCredentials> MakeCredentials(const rpc::Address& address,
                                                          const ConnectOptions& options,
                                                          grpc::ChannelArguments& arguments);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_ACCESS_H_
