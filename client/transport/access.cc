#include "client/transport/access.h"

#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "rpc/tls_files.h"
#include "rpc/token.h"
#include "rpc/token_tls.h"

namespace profctl::client {

class ClientTls {
 public:
  ClientTls(rpc::TlsPaths paths, std::string name)
      : paths_(std::move(paths)), name_(std::move(name)) {}
  explicit ClientTls(rpc::TlsTexts derived)
      : name_(rpc::kTokenTlsName), next_reload_ns_(INT64_MAX), texts_(std::move(derived)) {}

  const std::string& name() const { return name_; }

  // Files that are bad leave the last good ones in use.
  absl::Status Reload() {
    constexpr int64_t kReloadNs = 1'000'000'000;
    const std::scoped_lock lock(mutex_);
    if (MonotonicNs() < next_reload_ns_) return absl::OkStatus();
    next_reload_ns_ = MonotonicNs() + kReloadNs;
    absl::StatusOr<rpc::TlsTexts> texts = rpc::ReadTlsFiles(paths_);
    if (!texts.ok() || *texts == texts_) return texts.status();
    RETURN_IF_ERROR(rpc::ParseTlsFiles(paths_, *texts).status());
    texts_ = *std::move(texts);
    credentials_.reset();
    return absl::OkStatus();
  }

  // Without authorities, gRPC takes the system's.
  std::shared_ptr<grpc::ChannelCredentials> Credentials() {
    Reload().IgnoreError();
    const std::scoped_lock lock(mutex_);
    if (credentials_ == nullptr) {
      credentials_ = grpc::SslCredentials({.pem_root_certs = texts_.authority,
                                           .pem_private_key = texts_.key,
                                           .pem_cert_chain = texts_.certificate});
    }
    return credentials_;
  }

 private:
  const rpc::TlsPaths paths_;
  const std::string name_;
  std::mutex mutex_;
  int64_t next_reload_ns_ = 0;
  rpc::TlsTexts texts_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;  // All connections share them.
};

namespace {

absl::StatusOr<std::string> ReadName() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): read once, on the caller's thread.
  const char* value = std::getenv("PROFCTL_TLS_NAME");
  const std::string_view text = absl::StripAsciiWhitespace(value != nullptr ? value : "");
  if (text.empty()) return "";
  const absl::StatusOr<rpc::Address> address = rpc::ParseAddress(text);
  if (!address.ok() || address->port) {
    return absl::InvalidArgumentError(
        "PROFCTL_TLS_NAME must be one host name or IP address, with no port and no wildcard");
  }
  return address->host;
}

}  // namespace

absl::StatusOr<ConnectOptions> ReadConnectOptions(bool use_proxy) {
  ASSIGN_OR_RETURN(std::string token, rpc::LoadToken());
  ASSIGN_OR_RETURN(std::string name, ReadName());
  ConnectOptions options{.token = std::move(token), .use_proxy = use_proxy};
  if (rpc::TlsPaths paths = rpc::ReadTlsPaths(); paths.any() || !name.empty()) {
    options.tls = std::make_shared<ClientTls>(std::move(paths), std::move(name));
    RETURN_IF_ERROR(options.tls->Reload());
  } else if (!options.token.empty()) {
    ASSIGN_OR_RETURN(rpc::TlsTexts derived, rpc::DeriveTlsTexts(options.token));
    options.tls = std::make_shared<ClientTls>(std::move(derived));
    options.tls_from_token = true;
  }
  return options;
}

ConnectOptions ForServerWithoutToken(const ConnectOptions& options) {
  return {.tls = options.tls_from_token ? nullptr : options.tls,
          .own_user_only = options.tls_from_token,
          .use_proxy = options.use_proxy};
}

std::string CertificateName(const rpc::Address& address, const ConnectOptions& options) {
  if (!options.tls->name().empty()) return options.tls->name();
  const std::string& name = address.name.empty() ? address.host : address.name;
  return name.substr(0, name.find('%'));  // A certificate has no IPv6 zone.
}

std::shared_ptr<grpc::ChannelCredentials> MakeCredentials(const rpc::Address& address,
                                                          const ConnectOptions& options,
                                                          grpc::ChannelArguments& arguments) {
  if (options.tls == nullptr) return grpc::InsecureChannelCredentials();
  // gRPC checks the certificate against the authority's host.
  const rpc::Address authority{.host = CertificateName(address, options), .port = address.port};
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, authority.ToString());
  return options.tls->Credentials();
}

}  // namespace profctl::client
