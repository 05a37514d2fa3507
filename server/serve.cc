// The serving half of the C interface.

#include <exception>
#include <memory>
#include <string>

#include "agent/consumers/recorder.h"
#include "agent/record/this_thread.h"
#include "agent/run/under_run.h"
#include "agent/sources/nccl/plugin.h"
#include "agent/worker/settings.h"
#include "base/status_macros.h"
#include "profctl/c_api.h"
#include "server/endpoint.h"

struct profctl_server {
  absl::StatusOr<std::unique_ptr<profctl::server::Endpoint>> endpoint;
  std::string error;
};

namespace {

absl::StatusOr<std::unique_ptr<profctl::server::Endpoint>> Start(const profctl_options* options) {
  ASSIGN_OR_RETURN(const profctl::agent::Settings settings, profctl::agent::ReadSettings(options));
  RETURN_IF_ERROR(profctl::agent::CheckNotForked());
  profctl::profile::StopRunServer();
  profctl::agent::nccl::InstallPlugin();
  return profctl::server::Endpoint::Start(settings);
}

}  // namespace

profctl_server* profctl_serve(const profctl_options* options) noexcept {
  try {
    auto server = std::make_unique<profctl_server>(Start(options));
    server->error = "profctl: " + std::string(server->endpoint.status().message());
    return server.release();
  } catch (const std::exception&) {
    return nullptr;
  }
}

const char* profctl_server_error(const profctl_server* server) noexcept {
  if (server == nullptr) return "profctl: not serving";
  if (!server->endpoint.ok()) return server->error.c_str();
  return profctl::agent::InForkedChild() ? "profctl: only the parent process is serving" : nullptr;
}

int profctl_server_port(const profctl_server* server) noexcept {
  return profctl_server_error(server) == nullptr ? (*server->endpoint)->port() : 0;
}

void profctl_server_close(profctl_server* server) noexcept {
  // A child has none of the threads that shutting down would wait for.
  if (server != nullptr && server->endpoint.ok() && profctl::agent::InForkedChild()) return;
  delete server;
}
