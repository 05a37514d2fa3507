#include "server/endpoint.h"

#include <grpc/credentials.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/passive_listener.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/auth_metadata_processor.h>

#include <string>
#include <utility>

#include "agent/background_thread.h"
#include "rpc/token.h"
#include "server/listener.h"
#include "server/service.h"
#include "server/siblings.h"

namespace profctl::server {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
constexpr int kMaxCallThreads = 32;
// A client that vanishes without closing its connection is noticed after the sum of these.
constexpr int kKeepaliveMs = 10'000;
constexpr int kKeepaliveTimeoutMs = 20'000;
constexpr int kShutdownMs = 250;

// Refuses a call without the token before it costs a thread. Only health checks are exempt, since
// the probes of a scheduler cannot send one.
class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit TokenCheck(std::string token) : token_(std::move(token)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const auto value = [&metadata](const char* key) {
      const auto entry = metadata.find(key);
      return entry != metadata.end() ? std::string_view(entry->second.data(), entry->second.size())
                                     : std::string_view();
    };
    if (value(":path").starts_with("/grpc.health.v1.Health/") ||
        rpc::Authorizes(value(rpc::kAuthorizationKey), token_)) {
      return {};
    }
    return {grpc::StatusCode::UNAUTHENTICATED, kTokenRefusal};
  }

 private:
  const std::string token_;
};

// grpc::InsecureServerCredentials aborts when given a processor, though the core supports one.
class PlaintextCredentials final : public grpc::ServerCredentials {
 public:
  PlaintextCredentials() : ServerCredentials(grpc_insecure_server_credentials_create()) {}
};

class GrpcEndpoint final : public Endpoint {
 public:
  GrpcEndpoint(agent::Recorder& recorder, const Settings& settings,
               std::unique_ptr<Listener> listener)
      : port_(listener->port()),
        siblings_(listener->ip(), port_, agent::ReadIdentity().job),
        service_(MakeService(recorder, settings.token, &siblings_)),
        listener_(std::move(listener)) {}

  ~GrpcEndpoint() override {
    const agent::SignalsBlocked blocked;
    listener_.reset();
    if (server_ == nullptr) return;
    EndCaptureForShutdown();
    server_->Shutdown(gpr_time_from_millis(kShutdownMs, GPR_TIMESPAN));
    connections_.reset();
    server_.reset();
  }

  uint16_t port() const override { return port_; }

  absl::Status Serve(const std::string& token) {
    const agent::SignalsBlocked blocked;
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.RegisterService(service_.get());
    builder.SetResourceQuota(grpc::ResourceQuota("profctl").SetMaxThreads(kMaxCallThreads));
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    const auto credentials = std::make_shared<PlaintextCredentials>();
    if (!token.empty()) credentials->SetAuthMetadataProcessor(std::make_shared<TokenCheck>(token));
    builder.experimental().AddPassiveListener(credentials, connections_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("the gRPC server did not start");
    server_->GetHealthCheckService()->SetServingStatus("profctl.v1.Profiler", true);
    return listener_->Accept([this](Socket connection) {
      if (connections_->AcceptConnectedFd(connection.fd()).ok()) connection.Release();
    });
  }

 private:
  const uint16_t port_;
  const Siblings siblings_;
  const std::shared_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::experimental::PassiveListener> connections_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Start(const Settings& settings) {
  if (absl::Status allowed = agent::CheckNotForked(); !allowed.ok()) return allowed;
  absl::StatusOr<std::unique_ptr<Listener>> listener =
      Listener::Bind(settings.listen, settings.insecure || !settings.token.empty());
  if (!listener.ok()) return listener.status();
  const absl::StatusOr<agent::Recorder*> recorder = StartAgent(settings);
  if (!recorder.ok()) return recorder.status();
  auto endpoint = std::make_unique<GrpcEndpoint>(**recorder, settings, *std::move(listener));
  if (absl::Status serving = endpoint->Serve(settings.token); !serving.ok()) return serving;
  return endpoint;
}

}  // namespace profctl::server
