#include "server/endpoint.h"

#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "server/grpc/builtins.h"
#include "server/net/event_loop.h"
#include "server/profiler_methods.h"
#include "server/service/service.h"
#include "server/tensorflow/service.h"

namespace profctl::server {
namespace {

class GrpcEndpoint final : public Endpoint {
 public:
  GrpcEndpoint(const agent::Settings& settings, Listener listener, std::shared_ptr<Secrets> secrets,
               std::unique_ptr<ProfilerService> service, bool own_user_only)
      : secrets_(std::move(secrets)),
        service_(std::move(service)),
        siblings_(listener.address().Ip(), agent::ReadIdentity().job),
        event_loop_(std::move(listener), siblings_, *secrets_, ListMethods(settings),
                    own_user_only) {}

  ~GrpcEndpoint() override {
    if (serving_) EndCaptureForShutdown();
  }

  absl::Status Serve() {
    RETURN_IF_ERROR(event_loop_.Start());
    serving_ = true;
    return absl::OkStatus();
  }

  uint16_t port() const override { return event_loop_.port(); }

 private:
  std::vector<Method> ListMethods(const agent::Settings& settings) {
    std::vector<Method> methods;
    AddProfilerMethods(*service_, siblings_, *secrets_, methods);
    AddTensorFlowMethods(service_->recorder(), settings, methods);
    AddBuiltins(methods);
    return methods;
  }

  const std::shared_ptr<Secrets> secrets_;
  const std::unique_ptr<ProfilerService> service_;
  Siblings siblings_;
  EventLoop event_loop_;
  bool serving_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Start(const agent::Settings& settings) {
  ASSIGN_OR_RETURN(std::shared_ptr<Secrets> secrets, Secrets::Load(settings));
  const bool own_user_only =
      settings.token.empty() && !settings.tls.authority.set() && !settings.insecure;
  ASSIGN_OR_RETURN(Listener listener, Listener::Make(settings.listen, !own_user_only));
  ASSIGN_OR_RETURN(std::unique_ptr<ProfilerService> service, ProfilerService::Make(settings));
  auto endpoint = std::make_unique<GrpcEndpoint>(settings, std::move(listener), std::move(secrets),
                                                 std::move(service), own_user_only);
  RETURN_IF_ERROR(endpoint->Serve());
  return endpoint;
}

}  // namespace profctl::server
