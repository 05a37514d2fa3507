#include "server/own_server_access.h"

#include <grpc/grpc_security_constants.h>
#include <unistd.h>

#include <string_view>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "rpc/address.h"
#include "rpc/refusals.h"
#include "rpc/socket_owner.h"
#include "rpc/token.h"
#include "rpc/token_tls.h"

namespace profctl::server {
namespace {

// PEM, or empty. The handshake has shown that the client holds its key.
std::string ClientCertificate(const grpc::ServerContext& context) {
  const auto properties = context.auth_context();
  if (properties == nullptr) return "";
  const auto found = properties->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return found.empty() ? "" : std::string(found.front().data(), found.front().size());
}

// gRPC names the peer as `ipv4:127.0.0.1:4711` or `ipv6:%5B::1%5D:4711`.
absl::StatusOr<uid_t> CallingUser(const grpc::ServerContext& context) {
  const std::string peer = absl::StrReplaceAll(context.peer(), {{"%5B", "["}, {"%5D", "]"}});
  std::string_view text = peer;
  if (!absl::ConsumePrefix(&text, "ipv4:") && !absl::ConsumePrefix(&text, "ipv6:")) {
    return absl::NotFoundError("not a TCP connection");
  }
  ASSIGN_OR_RETURN(const rpc::Address address, rpc::ParseAddress(text));
  return rpc::LoopbackPeerUser(address.host, address.port.value_or(0));
}

}  // namespace

absl::StatusOr<OwnServerAccess> OwnServerAccess::Make(const agent::Settings& settings) {
  OwnServerAccess access;
  access.token_ = settings.token;
  access.insecure_ = settings.insecure;
  if (!settings.token.empty()) {
    ASSIGN_OR_RETURN(access.derived_, rpc::DeriveTlsTexts(settings.token));
  }
  return access;
}

std::shared_ptr<grpc::ServerCredentials> OwnServerAccess::Credentials() const {
  if (token_.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = derived_.authority;
  options.pem_key_cert_pairs.push_back({derived_.key, derived_.certificate});
  return grpc::SslServerCredentials(options);
}

absl::Status OwnServerAccess::Admit(const grpc::ServerContext& context) const {
  const std::string certificate = ClientCertificate(context);
  if (!token_.empty()) {
    // The call may have come to another of the server's ports, which trusts other authorities.
    if (rpc::HaveSameKey(certificate, derived_.certificate)) return absl::OkStatus();
    const auto entry = context.client_metadata().find(rpc::kAuthorizationKey);
    return entry != context.client_metadata().end() &&
                   rpc::Authorizes({entry->second.data(), entry->second.size()}, token_)
               ? absl::OkStatus()
               : absl::UnauthenticatedError(rpc::kTokenRefusal);
  }
  if (insecure_ || !certificate.empty()) return absl::OkStatus();
  const absl::StatusOr<uid_t> user = CallingUser(context);
  if (!user.ok()) return absl::PermissionDeniedError(rpc::kUnknownUserRefusal);
  return *user == 0 || *user == geteuid() ? absl::OkStatus()
                                          : absl::PermissionDeniedError(rpc::kOtherUserRefusal);
}

}  // namespace profctl::server
