#include "server/endpoint.h"

#include <grpc/credentials.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/passive_listener.h>
#include <grpcpp/resource_quota.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/synchronization/notification.h"
#include "agent/background_thread.h"
#include "rpc/token.h"
#include "server/listener.h"
#include "server/preconditions.h"
#include "server/service.h"
#include "server/siblings.h"
#include "server/tensorflow/service.h"

namespace profctl::server {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
constexpr int kMaxCallThreads = 32;
// A client that vanishes without closing its connection is noticed after the sum of these.
constexpr int kKeepaliveMs = 10'000;
constexpr int kKeepaliveTimeoutMs = 20'000;
constexpr int kShutdownMs = 250;

// Plain text. With a token, a call that lacks it is refused before it costs a thread, whichever
// service it is for. Only health checks are exempt, since a scheduler's probes cannot send one.
// The C++ API takes such a check only along with TLS, so this gives it to gRPC's core.
class Credentials final : public grpc::ServerCredentials {
 public:
  explicit Credentials(const std::string& token)
      : ServerCredentials(grpc_insecure_server_credentials_create()) {
    if (token.empty()) return;
    grpc_server_credentials_set_auth_metadata_processor(
        c_creds(), {Check, [](void* state) { delete static_cast<std::string*>(state); },
                    new std::string(token)});
  }

 private:
  static std::string_view View(const grpc_slice& slice) {
    return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
  }

  static void Check(void* token, grpc_auth_context* /*context*/, const grpc_metadata* metadata,
                    size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    const auto admits = [token](const grpc_metadata& entry) {
      if (View(entry.key) == ":path")
        return View(entry.value).starts_with("/grpc.health.v1.Health/");
      return View(entry.key) == rpc::kAuthorizationKey &&
             rpc::Authorizes(View(entry.value), *static_cast<std::string*>(token));
    };
    const bool admitted = std::any_of(metadata, metadata + count, admits);
    done(call, nullptr, 0, nullptr, 0, admitted ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED,
         admitted ? nullptr : kTokenRefusal);
  }
};

class GrpcEndpoint final : public Endpoint {
 public:
  explicit GrpcEndpoint(std::unique_ptr<Listener> listener)
      : port_(listener->port()),
        siblings_(listener->ip(), port_, agent::ReadIdentity().job),
        listener_(std::move(listener)) {}

  ~GrpcEndpoint() override {
    const agent::SignalsBlocked blocked;
    listener_.reset();
    if (server_ == nullptr) return;
    EndCaptureForShutdown();
    ShutDown();
  }

  uint16_t port() const override { return port_; }

  absl::Status Serve(agent::Recorder& recorder, const agent::Settings& settings) {
    auto service = MakeService(recorder, settings, &siblings_);
    if (!service.ok()) return service.status();
    service_ = *std::move(service);
    tensorflow_service_ = MakeTensorFlowService(recorder, settings);
    const agent::SignalsBlocked blocked;
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.RegisterService(service_.get());
    builder.RegisterService(tensorflow_service_.get());
    builder.SetResourceQuota(grpc::ResourceQuota("profctl").SetMaxThreads(kMaxCallThreads));
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.experimental().AddPassiveListener(std::make_shared<Credentials>(settings.token),
                                              passive_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("the gRPC server did not start");
    server_->GetHealthCheckService()->SetServingStatus("profctl.v1.Profiler", true);
    return listener_->Accept([this](Socket connection) {
      if (!passive_->AcceptConnectedFd(connection.fd()).ok()) return;
      std::erase_if(connections_, std::not_fn(&SocketRef::IsOpen));
      connections_.push_back(connection.Release());
    });
  }

 private:
  // gRPC waits for a write in progress whatever the deadline, and one to a client that has stopped
  // reading never ends. So a second thread breaks off the connections that are left by then.
  void ShutDown() {
    absl::Notification done;
    const auto break_off = [this] { std::ranges::for_each(connections_, &SocketRef::BreakOff); };
    absl::StatusOr<std::thread> watchdog = agent::StartBackgroundThread("profctl-close", [&] {
      if (!done.WaitForNotificationWithTimeout(absl::Milliseconds(kShutdownMs))) break_off();
    });
    if (!watchdog.ok()) break_off();
    server_->Shutdown(gpr_time_from_millis(kShutdownMs, GPR_TIMESPAN));
    passive_.reset();
    server_.reset();
    done.Notify();
    if (watchdog.ok()) watchdog->join();
  }

  const uint16_t port_;
  const Siblings siblings_;
  std::shared_ptr<grpc::Service> service_;
  std::shared_ptr<grpc::Service> tensorflow_service_;
  std::unique_ptr<grpc::experimental::PassiveListener> passive_;
  std::vector<SocketRef> connections_;  // The listener's thread owns this until it has ended.
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Start(const agent::Settings& settings) {
  if (absl::Status possible = CheckGrpcCanStart(); !possible.ok()) return possible;
  absl::StatusOr<std::unique_ptr<Listener>> listener =
      Listener::Bind(settings.listen, settings.insecure || !settings.token.empty());
  if (!listener.ok()) return listener.status();
  const absl::StatusOr<agent::Recorder*> recorder = StartAgent(settings);
  if (!recorder.ok()) return recorder.status();
  auto endpoint = std::make_unique<GrpcEndpoint>(*std::move(listener));
  if (absl::Status serving = endpoint->Serve(**recorder, settings); !serving.ok()) return serving;
  return endpoint;
}

}  // namespace profctl::server
