#include "client/transport/connection.h"

#include <grpcpp/resource_quota.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/transport/calls.h"

namespace profctl::client {
namespace {

// What a worker may send beyond the message that is being read. That bounds both the memory that it
// takes here and the data that a ping can queue behind.
constexpr int kWindowBytes = 256 << 10;
// gRPC checks a message's size only once it has all of it. So each connection gets a quota, of this
// much and two of its largest replies, past which gRPC breaks its calls off.
constexpr size_t kQuotaBytes = 8 << 20;

template <typename Response>
UnaryDone Parsing(std::function<void(absl::StatusOr<Response>)> done) {
  return [done = std::move(done)](const absl::Status& status, grpc::ByteBuffer& buffer) {
    Response response;
    const absl::Status parsed = ToAgentReply(status, buffer, response);
    done(parsed.ok() ? absl::StatusOr<Response>(std::move(response)) : parsed);
  };
}

}  // namespace

Connection::Connection(EventLoop& loop, const rpc::Address& address, const ConnectOptions& options)
    : state_(std::make_shared<State>(ListenerCheck(address, options))) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, options.use_proxy ? 1 : 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // With probing, the flow-control window would grow to many megabytes.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  // gRPC would unpack a reply whatever size that comes to. ParseReply does it within a limit.
  arguments.SetInt(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  arguments.SetMaxReceiveMessageSize(static_cast<int>(options.max_reply_bytes));
  arguments.SetResourceQuota(
      grpc::ResourceQuota().Resize(kQuotaBytes + (2 * options.max_reply_bytes)));
  // The scheme keeps a host named "unix" a host, and the target is a URI, where % is an escape.
  const auto escaped = [](const rpc::Address& to) {
    return absl::StrReplaceAll(to.ToString(), {{"%", "%25"}});
  };
  const std::string target = address.ip.empty()
                                 ? "dns:///" + escaped(address)
                                 : (absl::StrContains(address.ip, ':') ? "ipv6:" : "ipv4:") +
                                       escaped({address.ip, address.port});
  state_->loop = loop.state_.get();
  // Without credentials, gRPC fails every call and never connects.
  const auto credentials =
      state_->listener.refusal().ok() ? MakeCredentials(address, options, arguments) : nullptr;
  state_->stub = std::make_unique<grpc::GenericStub>(
      grpc::CreateCustomChannel(target, credentials, arguments));
  if (options.tls != nullptr && !options.tls_from_token) state_->token = options.token;
}

std::optional<uid_t> Connection::owner() const { return state_->listener.owner(); }

Connection::~Connection() {
  state_->closed = true;
  for (Call* call : std::exchange(state_->calls, {})) call->Cancel();
}

void Connection::Status(const v1::StatusRequest& request, int64_t timeout_ns,
                        std::function<void(absl::StatusOr<v1::StatusResponse>)> done) {
  StartUnaryCall(state_, AgentMethod("Status"), request.SerializeAsString(), timeout_ns,
                 Parsing(std::move(done)));
}

void Connection::Ping(std::function<void(std::optional<trace::Ping>)> done) {
  SendClockPing(state_, std::move(done));
}

void Connection::Profile(const v1::ProfileRequest& request,
                         std::function<void(const v1::ProfileResponse&)> take,
                         std::function<void(absl::Status)> done) {
  StartProfileCall(state_, "Profile", request, std::move(take), std::move(done));
}

void Connection::Dump(std::function<void(const v1::ProfileResponse&)> take,
                      std::function<void(absl::Status)> done) {
  StartProfileCall(state_, "Dump", v1::DumpRequest(), std::move(take), std::move(done));
}

void Connection::Snapshot(int64_t last_ns, std::function<void(const v1::ProfileResponse&)> take,
                          std::function<void(absl::Status)> done) {
  v1::SnapshotRequest request;
  request.set_last(static_cast<double>(last_ns) / 1e9);
  StartProfileCall(state_, "Snapshot", request, std::move(take), std::move(done));
}

void Connection::Start(const v1::StartRequest& request, int64_t timeout_ns,
                       std::function<void(absl::StatusOr<v1::StartResponse>)> done) {
  StartUnaryCall(state_, AgentMethod("Start"), request.SerializeAsString(), timeout_ns,
                 Parsing(std::move(done)));
}

void Connection::Invoke(const char* method, const std::string& request, int64_t timeout_ns,
                        std::function<void(absl::StatusOr<absl::Cord>)> done) {
  StartUnaryCall(state_, method, request, timeout_ns,
                 [done = std::move(done)](const absl::Status& status, grpc::ByteBuffer& buffer) {
                   done(status.ok() ? ToCord(buffer) : status);
                 });
}

void Connection::Stop(uint64_t capture_id, int64_t timeout_ns,
                      std::function<void(absl::StatusOr<bool>)> done) {
  v1::StopRequest request;
  request.set_capture_id(capture_id);
  StartUnaryCall(state_, AgentMethod("Stop"), request.SerializeAsString(), timeout_ns,
                 Parsing<v1::StopResponse>(
                     [done = std::move(done)](const absl::StatusOr<v1::StopResponse>& reply) {
                       done(reply.ok() ? absl::StatusOr<bool>(reply->stopped()) : reply.status());
                     }));
}

void Connection::Shorten(uint64_t capture_id, int64_t end_ns, int64_t timeout_ns) {
  v1::ShortenRequest request;
  request.set_capture_id(capture_id);
  request.set_end_ns(end_ns);
  StartUnaryCall(state_, AgentMethod("Shorten"), request.SerializeAsString(), timeout_ns,
                 [](const absl::Status& /*status*/, grpc::ByteBuffer& /*reply*/) {});
}

}  // namespace profctl::client
