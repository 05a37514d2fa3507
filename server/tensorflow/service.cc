#include "server/tensorflow/service.h"

#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/method_handler.h>

#include <chrono>
#include <new>
#include <utility>

#include "base/status_macros.h"
#include "profctl/v1/tensorflow_profiler.pb.h"
#include "server/tensorflow/monitor.h"
#include "server/tensorflow/xspace_capture.h"

namespace profctl::server {
namespace {

using Writer = grpc::ServerWriter<grpc::ByteBuffer>;

std::optional<int64_t> TimeLeftNs(const grpc::ServerContext& context) {
  if (context.deadline() == std::chrono::system_clock::time_point::max()) return std::nullopt;
  return std::chrono::nanoseconds(context.deadline() - std::chrono::system_clock::now()).count();
}

void Write(Writer& writer, const grpc::Slice& bytes) { writer.Write(grpc::ByteBuffer(&bytes, 1)); }

// gRPC sends from the reply's own memory, and frees it when it has done with it.
grpc::Slice ToOwningSlice(std::unique_ptr<XSpaceReply> owned) {
  XSpaceReply* const reply = owned.release();
  return {reply->data(), reply->size(), [](void* sent) { delete static_cast<XSpaceReply*>(sent); },
          reply};
}

// The methods are added by their paths, as generated code would add them: a descriptor in
// TensorFlow's package would abort a process that has TensorFlow's own.
class TensorFlowService final : public grpc::Service {
 public:
  TensorFlowService(agent::Recorder& recorder, const agent::Settings& settings)
      : clock_(recorder.clock()), captures_(recorder, settings) {
    Add("/tensorflow.ProfilerService/Profile", &TensorFlowService::Profile);
    Add("/tensorflow.ProfilerService/Terminate", &TensorFlowService::Terminate);
    Add("/tensorflow.ProfilerService/Monitor", &TensorFlowService::Monitor);
    // Reflection lists a service by the path of its last method, and clients then fail on one that
    // it cannot describe. This path names none.
    Add("/", &TensorFlowService::Refuse);
  }

 private:
  // On the wire, a stream of one message is the same as a unary reply. But a stream is sent while
  // the handler waits, so a capture holds the slot until its reply's memory is free.
  template <typename Request>
  void Add(const char* path, absl::Status (TensorFlowService::*handle)(grpc::ServerContext&,
                                                                       const Request&, Writer&)) {
    const auto serve = [handle](TensorFlowService* service, grpc::ServerContext* context,
                                const Request* request, Writer* writer) -> grpc::Status {
      try {
        const absl::Status status = (service->*handle)(*context, *request, *writer);
        return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
      } catch (const std::bad_alloc&) {
        return {grpc::StatusCode::RESOURCE_EXHAUSTED, "out of memory"};
      }
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        path, grpc::internal::RpcMethod::SERVER_STREAMING,
        new grpc::internal::ServerStreamingHandler<TensorFlowService, Request, grpc::ByteBuffer>(
            serve, this)));
  }

  absl::Status Profile(grpc::ServerContext& context, const v1::TfProfileRequest& request,
                       Writer& writer) {
    return captures_.Run(request, {.write =
                                       [&](std::unique_ptr<XSpaceReply> reply) {
                                         Write(writer, ToOwningSlice(std::move(reply)));
                                       },
                                   .cancelled = [&] { return context.IsCancelled(); },
                                   .cancel = [&] { context.TryCancel(); },
                                   .time_left_ns = TimeLeftNs(context)});
  }

  absl::Status Terminate(grpc::ServerContext& /*context*/, const v1::TfTerminateRequest& request,
                         Writer& writer) {
    captures_.Terminate(request.session_id());
    Write(writer, grpc::Slice());
    return absl::OkStatus();
  }

  absl::Status Monitor(grpc::ServerContext& context, const v1::TfMonitorRequest& request,
                       Writer& writer) {
    absl::StatusOr<std::string> text = MonitorSteps(
        clock_, request.duration_ms(), request.timestamp(), [&] { return context.IsCancelled(); });
    RETURN_IF_ERROR(text.status());
    v1::TfMonitorResponse response;
    response.set_data(*std::move(text));
    Write(writer, grpc::Slice(response.SerializeAsString()));
    return absl::OkStatus();
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): Add takes members.
  absl::Status Refuse(grpc::ServerContext& /*context*/, const v1::TfTerminateRequest& /*request*/,
                      Writer& /*writer*/) {
    return absl::UnimplementedError("");
  }

  const agent::Clock& clock_;
  XSpaceCaptures captures_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeTensorFlowService(agent::Recorder& recorder,
                                                     const agent::Settings& settings) {
  return std::make_shared<TensorFlowService>(recorder, settings);
}

}  // namespace profctl::server
