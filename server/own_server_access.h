// Decides who may call the service on a job's own gRPC server, by the same rules as on the agent's
// port. Thread-safe.

#ifndef PROFCTL_SERVER_OWN_SERVER_ACCESS_H_
#define PROFCTL_SERVER_OWN_SERVER_ACCESS_H_

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "agent/worker/settings.h"
#include "rpc/tls_files.h"

namespace profctl::server {

class OwnServerAccess {
 public:
  static absl::StatusOr<OwnServerAccess> Make(const agent::Settings& settings);

  // Mutual TLS derived from the token, or plain text if there is none.
  std::shared_ptr<grpc::ServerCredentials> Credentials() const;

  // Call it on one of the server's threads.
  absl::Status Admit(const grpc::ServerContext& context) const;

 private:
  std::string token_;
  bool insecure_ = false;
  rpc::TlsTexts derived_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_OWN_SERVER_ACCESS_H_
