// A worker with a gRPC and a protobuf of its own. In every step it calls a server in its own
// process and round-trips a message. It prints profctl's port, and works until its input is closed.

#include <google/protobuf/duration.pb.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <profctl/profctl.h>

#include <future>
#include <iostream>
#include <memory>
#include <string>

#include "input.h"

namespace {

bool IsHealthy(grpc::GenericStub& stub) {
  const grpc::Slice empty;
  const grpc::ByteBuffer request(&empty, 1);
  grpc::ByteBuffer response;
  grpc::ClientContext context;
  auto status = std::make_shared<std::promise<grpc::Status>>();
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request, &response,
                 [status](const grpc::Status& result) { status->set_value(result); });
  return status->get_future().get().ok();
}

// By reflection, which needs the descriptor pool that two copies of protobuf would fight over.
bool RoundTrips() {
  google::protobuf::Duration sent;
  google::protobuf::Duration received;
  sent.set_seconds(7);
  return received.ParseFromString(sent.SerializeAsString()) &&
         received.ShortDebugString() == "seconds: 7";
}

}  // namespace

int main() {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::CallbackGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterCallbackGenericService(&service);
  const std::unique_ptr<grpc::Server> own_server = builder.BuildAndStart();
  grpc::ChannelArguments direct;
  direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(grpc::CreateCustomChannel("127.0.0.1:" + std::to_string(port),
                                                   grpc::InsecureChannelCredentials(), direct));

  const profctl::Server server = profctl::Serve("127.0.0.1:0");
  std::cout << server.port() << '\n' << std::flush;
  while (InputIsOpen()) {
    PROFCTL_SPAN_DYNAMIC("grpc " + grpc::Version());
    if (!IsHealthy(stub) || !RoundTrips()) return 1;
  }
}
