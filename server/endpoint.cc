#include "server/endpoint.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>

#include <functional>
#include <optional>
#include <utility>

#include "agent/os/background_thread.h"
#include "base/status_macros.h"
#include "server/net/auth.h"
#include "server/net/event_loop.h"
#include "server/net/limits.h"
#include "server/net/listener.h"
#include "server/net/preconditions.h"
#include "server/net/secrets.h"
#include "server/net/siblings.h"
#include "server/service/service.h"
#include "server/tensorflow/service.h"

namespace profctl::server {
namespace {

// A client that vanishes without closing its connection is noticed after the sum of these.
constexpr int kKeepaliveMs = 10'000;
constexpr int kKeepaliveTimeoutMs = 20'000;
constexpr int64_t kShutdownNs = 250'000'000;

void SetLimits(grpc::ServerBuilder& builder) {
  builder.SetResourceQuota(
      grpc::ResourceQuota("profctl").SetMaxThreads(kMaxCallThreads).Resize(kGrpcMemoryBytes));
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // Compression is off, because gRPC would decompress a whole request before checking its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_METADATA_SIZE, kMaxMetadataBytes);
  builder.AddChannelArgument(GRPC_ARG_ABSOLUTE_MAX_METADATA_SIZE, kMaxMetadataBytes);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxStreams);
  // The probe would widen the flow-control windows, and let a client send more than a handler has
  // asked for.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs);
}

class GrpcEndpoint final : public Endpoint {
 public:
  GrpcEndpoint(std::unique_ptr<Listener> listener, std::shared_ptr<Secrets> secrets)
      : port_(listener->port()),
        siblings_(listener->ip(), port_, agent::ReadIdentity().job),
        secrets_(std::move(secrets)),
        event_loop_(std::in_place, std::move(listener), secrets_) {}

  ~GrpcEndpoint() override {
    const agent::SignalsBlocked blocked;
    event_loop_->StopAccepting();
    if (server_ != nullptr) {
      EndCaptureForShutdown();
      // gRPC waits for a write in progress whatever the deadline, and one to a client that has
      // stopped reading never ends.
      event_loop_->CloseAllAfter(kShutdownNs);
      server_->Shutdown(gpr_time_from_nanos(kShutdownNs, GPR_TIMESPAN));
    }
    authenticator_.reset();
    server_.reset();
    event_loop_.reset();
    secrets_->StopReloading();
  }

  uint16_t port() const override { return port_; }

  absl::Status Serve(agent::Recorder& recorder, agent::Settings settings) {
    RETURN_IF_ERROR(secrets_->StartReloading());
    settings.token.clear();  // The authenticator checks the token, and follows its file.
    ASSIGN_OR_RETURN(auto service, MakeService(recorder, settings, &siblings_));
    service_ = std::move(service);
    tensorflow_service_ = MakeTensorFlowService(recorder, settings);
    const agent::SignalsBlocked blocked;
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.RegisterService(service_.get());
    builder.RegisterService(tensorflow_service_.get());
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    SetLimits(builder);
    authenticator_ = std::make_unique<Authenticator>(
        builder, secrets_, [this](uint64_t number) { event_loop_->MarkAuthenticated(number); });
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("the gRPC server did not start");
    server_->GetHealthCheckService()->SetServingStatus("profctl.v1.Profiler", true);
    return event_loop_->Start(std::bind_front(&Authenticator::AddConnection, authenticator_.get()));
  }

 private:
  const uint16_t port_;
  const Siblings siblings_;
  const std::shared_ptr<Secrets> secrets_;
  std::optional<EventLoop> event_loop_;
  std::shared_ptr<grpc::Service> service_;
  std::shared_ptr<grpc::Service> tensorflow_service_;
  std::unique_ptr<Authenticator> authenticator_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Start(const agent::Settings& settings) {
  RETURN_IF_ERROR(CheckGrpcCanStart());
  ASSIGN_OR_RETURN(std::shared_ptr<Secrets> secrets, Secrets::Load(settings));
  const bool guarded = !settings.token.empty() || settings.tls.authority.set();
  ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener,
                   Listener::Bind(settings.listen, guarded || settings.insecure));
  ASSIGN_OR_RETURN(agent::Recorder * recorder, StartAgent(settings));
  auto endpoint = std::make_unique<GrpcEndpoint>(std::move(listener), std::move(secrets));
  RETURN_IF_ERROR(endpoint->Serve(*recorder, settings));
  return endpoint;
}

}  // namespace profctl::server
