// Serves profctl on a gRPC server that the program already runs. For programs built with Bazel:
// depend on @profctl//server:grpc_service.
//
//   profctl::GrpcService profiler;
//   if (profiler) {
//     builder.RegisterService(profiler.get());
//     builder.AddListeningPort("0.0.0.0:7470", profiler.credentials());
//   }
//   std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
//   ...
//   profiler.EndCapture();
//   server->Shutdown();
//
// The service must outlive the server. With a token, it admits only those who have it. Without one,
// it admits its own user and root over loopback, and clients whose certificate the server took;
// `insecure` admits anyone. Ports, reflection and health checks are the server's affair, so
// `listen` and the PROFCTL_TLS_ variables are unused.

#ifndef PROFCTL_GRPC_SERVICE_H_
#define PROFCTL_GRPC_SERVICE_H_

#include <memory>
#include <string>

#include "profctl/profctl.h"

namespace grpc {
class ServerCredentials;
class Service;
}  // namespace grpc

namespace profctl {

class GrpcService {
 public:
  explicit GrpcService(const Options& options = {});

  explicit operator bool() const { return service_ != nullptr; }

  // Why there is no service. Empty if there is one.
  const std::string& error() const { return error_; }

  grpc::Service* get() const { return service_.get(); }

  // For the port that the profctl command is to call. With a token, they are mutual TLS derived
  // from it, so the program's other clients need another port. Without one, they are plain text.
  const std::shared_ptr<grpc::ServerCredentials>& credentials() const { return credentials_; }

  // Ends a running capture and delivers what it has recorded, waiting a second at most. Without
  // this, grpc::Server::Shutdown waits for the capture's end or cuts it off.
  void EndCapture() const;

 private:
  std::shared_ptr<grpc::Service> service_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::string error_;
};

}  // namespace profctl

#endif  // PROFCTL_GRPC_SERVICE_H_
