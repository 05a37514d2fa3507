#include "server/net/auth.h"

#include <grpc/credentials.h>
#include <grpc/event_engine/event_engine.h>
#include <grpc/event_engine/slice_buffer.h>
#include <grpcpp/passive_listener.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <charconv>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "rpc/refusals.h"
#include "rpc/token.h"

namespace profctl::server {
namespace {

using grpc_event_engine::experimental::EventEngine;
using grpc_event_engine::experimental::Slice;
using grpc_event_engine::experimental::SliceBuffer;

struct AuthResult {
  grpc_status_code code = GRPC_STATUS_OK;
  const char* message = nullptr;
};

constexpr std::pair<AuthState, AuthResult> kAuthResults[] = {
    {AuthState::kOk, {}},
    {AuthState::kPlainText, {GRPC_STATUS_UNAUTHENTICATED, rpc::kPlainTextRefusal}},
    {AuthState::kNoCertificate, {GRPC_STATUS_UNAUTHENTICATED, rpc::kNoCertificateRefusal}},
    {AuthState::kExpiredOrEarlyCertificate,
     {GRPC_STATUS_UNAUTHENTICATED, rpc::kCertificateDatesRefusal}},
    {AuthState::kUntrustedCertificate,
     {GRPC_STATUS_UNAUTHENTICATED, rpc::kUntrustedCertificateRefusal}},
    {AuthState::kOverLimit, {GRPC_STATUS_RESOURCE_EXHAUSTED, "it is at its limit of connections"}},
};

std::string_view View(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

bool IsHealthCheck(std::string_view path) {
  return path == "/grpc.health.v1.Health/Check" || path == "/grpc.health.v1.Health/Watch";
}

// The credentials for all connections in one AuthState. To gRPC they are plain text, and its C++
// API accepts a metadata check only along with its own TLS, so this gives the check to gRPC's core.
class Credentials final : public grpc::ServerCredentials {
 public:
  // If `result` is OK, the token decides. Otherwise every call but a health check gets `result`.
  Credentials(std::shared_ptr<const Secrets> secrets, AuthResult result)
      : ServerCredentials(grpc_insecure_server_credentials_create()) {
    grpc_server_credentials_set_auth_metadata_processor(
        c_creds(), {Check, [](void* rule) { delete static_cast<Rule*>(rule); },
                    new Rule{std::move(secrets), result}});
  }

 private:
  struct Rule {
    std::shared_ptr<const Secrets> secrets;
    AuthResult result;
  };

  static void Check(void* state, grpc_auth_context* /*context*/, const grpc_metadata* metadata,
                    size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    const Rule& rule = *static_cast<Rule*>(state);
    std::string_view path;
    std::string_view authorization;
    for (const grpc_metadata& entry : std::span(metadata, count)) {
      if (View(entry.key) == ":path") path = View(entry.value);
      if (View(entry.key) == rpc::kAuthorizationKey) authorization = View(entry.value);
    }
    AuthResult result = rule.result;
    if (result.code == GRPC_STATUS_OK && !rule.secrets->Authorizes(authorization)) {
      result = {GRPC_STATUS_UNAUTHENTICATED, rpc::kTokenRefusal};
    }
    if (IsHealthCheck(path)) result = {};
    done(call, nullptr, 0, nullptr, 0, result.code, result.message);
  }
};

// A connection as gRPC sees it. All that a call can learn of its connection is the peer's address,
// so that is `unix:NUMBER`.
class Stream final : public EventEngine::Endpoint {
 public:
  Stream(uint64_t number, std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)), address_(AddressOf(number)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() override { connection_->Abandon(); }

  bool Read(absl::AnyInvocable<void(absl::Status)> on_read, SliceBuffer* buffer,
            ReadArgs /*args*/) override {
    buffer->Clear();
    const auto sink = [buffer](std::string_view bytes) {
      buffer->Append(Slice::FromCopiedBuffer(bytes.data(), bytes.size()));
    };
    Connection::Done done = Adapt(std::move(on_read));
    return Settle(connection_->Read(sink, done), done);
  }

  bool Write(absl::AnyInvocable<void(absl::Status)> on_written, SliceBuffer* data,
             WriteArgs /*args*/) override {
    const auto source = [slices = data->c_slice_buffer(), next = size_t{0},
                         rest = std::string_view()](size_t most) mutable {
      while (rest.empty() && next < slices->count) rest = View(slices->slices[next++]);
      const std::string_view piece = rest.substr(0, most);
      rest.remove_prefix(piece.size());
      return piece;
    };
    Connection::Done done = Adapt(std::move(on_written));
    return Settle(connection_->Write(source, done), done);
  }

  const EventEngine::ResolvedAddress& GetPeerAddress() const override { return address_; }
  const EventEngine::ResolvedAddress& GetLocalAddress() const override { return address_; }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override { return nullptr; }

 private:
  static EventEngine::ResolvedAddress AddressOf(uint64_t number) {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::to_chars(std::begin(address.sun_path), std::end(address.sun_path), number);
    return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
  }

  static Connection::Done Adapt(absl::AnyInvocable<void(absl::Status)> callback) {
    return [callback = std::move(callback)](bool ok) mutable {
      callback(ok ? absl::OkStatus() : absl::UnavailableError("the connection is closed"));
    };
  }

  // gRPC may hold a lock that the callback takes, so the callback must not run inside this call.
  bool Settle(Connection::Outcome outcome, Connection::Done& done) {
    if (outcome == Connection::Outcome::kClosed) {
      engine_->Run([done = std::move(done)]() mutable { done(false); });
    }
    return outcome == Connection::Outcome::kNow;
  }

  const std::shared_ptr<Connection> connection_;
  const EventEngine::ResolvedAddress address_;
  const std::shared_ptr<EventEngine> engine_ =
      grpc_event_engine::experimental::GetDefaultEventEngine();
};

// Reports each admitted call. A refused call never reaches an interceptor.
class AuthInterceptor final : public grpc::experimental::Interceptor {
 public:
  AuthInterceptor(const grpc::ServerContextBase& context,
                  const std::function<void(uint64_t)>& on_authenticated)
      : context_(context), on_authenticated_(on_authenticated) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    uint64_t number = 0;
    if (batch->QueryInterceptionHookPoint(
            grpc::experimental::InterceptionHookPoints::POST_RECV_INITIAL_METADATA) &&
        absl::SimpleAtoi(absl::StripPrefix(context_.peer(), "unix:"), &number)) {
      on_authenticated_(number);
    }
    batch->Proceed();
  }

 private:
  const grpc::ServerContextBase& context_;
  const std::function<void(uint64_t)>& on_authenticated_;
};

class AuthInterceptorFactory final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit AuthInterceptorFactory(std::function<void(uint64_t)> on_authenticated)
      : on_authenticated_(std::move(on_authenticated)) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    if (call->method() == nullptr || IsHealthCheck(call->method())) return nullptr;
    return new AuthInterceptor(*call->server_context(), on_authenticated_);
  }

 private:
  const std::function<void(uint64_t)> on_authenticated_;
};

}  // namespace

struct Authenticator::Listeners {
  std::map<AuthState, std::unique_ptr<grpc::experimental::PassiveListener>> by_auth_state;
};

Authenticator::Authenticator(grpc::ServerBuilder& builder,
                             const std::shared_ptr<const Secrets>& secrets,
                             std::function<void(uint64_t)> on_authenticated)
    : listeners_(std::make_unique<Listeners>()) {
  for (const auto& [auth_state, result] : kAuthResults) {
    builder.experimental().AddPassiveListener(std::make_shared<Credentials>(secrets, result),
                                              listeners_->by_auth_state[auth_state]);
  }
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<AuthInterceptorFactory>(std::move(on_authenticated)));
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

Authenticator::~Authenticator() = default;

// If gRPC does not take the stream, destroying it closes the connection.
void Authenticator::AddConnection(uint64_t number, AuthState auth_state,
                                  std::shared_ptr<Connection> connection) {
  listeners_->by_auth_state.at(auth_state)
      ->AcceptConnectedEndpoint(std::make_unique<Stream>(number, std::move(connection)))
      .IgnoreError();
}

}  // namespace profctl::server
