// A program that already runs a gRPC server, and lets profctl capture it on the same port. It
// works until its standard input ends.
//
//   cd examples/bazel_service
//   ../../dev bazel run //:service -- 127.0.0.1:50051
//   profctl capture --workers 127.0.0.1:50051 --duration 1

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <profctl/grpc_service.h>
#include <profctl/profctl.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <limits>
#include <memory>
#include <thread>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: service HOST:PORT\n";
    return 2;
  }

  // It must outlive the server.
  profctl::GrpcService profiler;
  if (!profiler) {
    std::cerr << profiler.error() << '\n';
    return 1;
  }

  grpc::ServerBuilder builder;
  int port = 0;
  // With a token, only those who have it can connect here. Other clients need a port of their own.
  builder.AddListeningPort(argv[1], profiler.credentials(), &port);
  builder.RegisterService(profiler.get());  // Beside the program's own services.
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return 1;
  std::cout << "Serving on port: " << port << '\n' << std::flush;

  std::atomic<bool> done = false;
  std::thread work([&done] {
    for (int64_t step = 0; !done; ++step) {
      PROFCTL_STEP(step);
      PROFCTL_SPAN("handle_batch");
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  });
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  done = true;
  work.join();

  profiler.EndCapture();  // Or Shutdown would wait for a running capture to end.
  server->Shutdown();
}
