// A job with its own gRPC server. It prints its port, and serves until its input ends. The port has
// the service's credentials, or with any argument, plain text.

#include <grpcpp/grpcpp.h>

#include <cstdlib>
#include <iostream>

#include "profctl/grpc_service.h"

int main(int argc, char** /*argv*/) {
  const profctl::GrpcService profiler;
  if (!profiler) return 1;
  int port = 0;
  const auto server =
      grpc::ServerBuilder()
          .AddListeningPort(std::getenv("PROFCTL_LISTEN"),  // NOLINT(concurrency-mt-unsafe)
                            argc > 1 ? grpc::InsecureServerCredentials() : profiler.credentials(),
                            &port)
          .RegisterService(profiler.get())
          .BuildAndStart();
  std::cout << port << '\n' << std::flush;
  std::cin.ignore();
}
