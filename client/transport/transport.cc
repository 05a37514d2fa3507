#include "client/transport/transport.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/system_clock.h"
#include "client/transport/descriptors.h"
#include "client/transport/replies.h"
#include "profctl/v1/profiler.pb.h"
#include "rpc/token.h"

namespace profctl::client {
namespace {

// What a worker may send beyond the message that is being read. That bounds both the memory that it
// takes here and the data that a ping can queue behind.
constexpr int kWindowBytes = 256 << 10;
// gRPC checks a message's size only once it has all of it. So each connection gets a quota, of this
// much and two of its largest replies, past which gRPC breaks its calls off.
constexpr size_t kQuotaBytes = 8 << 20;
// How long other callbacks wait for a ping's answer.
constexpr int64_t kHoldNs = 2'000'000;
// A ping that has taken this long holds up nothing any more.
constexpr int64_t kStalePingNs = 100'000'000;

class Call;
class ClockCall;

}  // namespace

struct EventLoop::State {
  struct Completion {
    Call* call;
    bool ok;
    int64_t due_ns;
  };

  grpc::CompletionQueue queue;
  std::deque<Completion> held;
  size_t pings = 0;  // Under way.
  int64_t last_ping_ns = 0;
  bool woken = false;
};

// Shared with the calls, which outlive the connection until gRPC has let go of them.
struct Connection::State {
  EventLoop::State* loop = nullptr;
  std::unique_ptr<grpc::GenericStub> stub;
  std::string token;
  bool closed = false;
  absl::flat_hash_set<Call*> calls;
  ClockCall* clock = nullptr;
};

namespace {

// gRPC would round a deadline of now up to the next millisecond.
gpr_timespec After(int64_t ns) {
  if (ns <= 0) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(ns, GPR_TIMESPAN));
}

std::string AgentMethod(std::string_view name) {
  return absl::StrCat("/profctl.v1.Profiler/", name);
}

grpc::ByteBuffer ToBuffer(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

absl::Status ToStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// gRPC has one code for a server that is overloaded and for a reply that it refuses itself.
absl::Status FromAgent(const absl::Status& status) {
  const bool refused_here = absl::IsResourceExhausted(status) &&
                            (absl::StrContains(status.message(), "larger than max") ||
                             absl::StrContains(status.message(), "Buffers full"));
  return refused_here ? OversizedReply() : status;
}

// Empties `buffer`.
absl::Status Parse(grpc::ByteBuffer& buffer, google::protobuf::Message& reply) {
  grpc::Slice slice;
  const grpc::Status joined =
      buffer.TrySingleSlice(&slice).ok() ? grpc::Status::OK : buffer.DumpToSingleSlice(&slice);
  buffer.Clear();
  if (!joined.ok()) return ToStatus(joined);
  return ParseReply({reinterpret_cast<const char*>(slice.begin()), slice.size()}, reply);
}

// One RPC. It deletes itself when it is over and gRPC holds no tag of it.
class Call {
 public:
  explicit Call(std::shared_ptr<Connection::State> state) : state_(std::move(state)) {
    state_->calls.insert(this);
    if (!state_->token.empty()) {
      context_.AddMetadata(rpc::kAuthorizationKey, rpc::Authorization(state_->token));
    }
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() { state_->calls.erase(this); }

  // An operation that was given Tag() has completed.
  void Complete(bool ok) {
    // It still counts as pending, so a callback that closes the connection cannot delete this.
    if (!state_->closed) Proceed(ok);
    if (--pending_ == 0 && (state_->closed || !Idles())) delete this;
  }

  void Cancel() {
    context_.TryCancel();
    if (pending_ == 0) delete this;
  }

  virtual bool IsPing() const { return false; }

 protected:
  virtual void Proceed(bool ok) = 0;
  // Whether the call lives on with nothing pending.
  virtual bool Idles() const { return false; }

  void* Tag() {
    ++pending_;
    return this;
  }
  int pending() const { return pending_; }
  grpc::ClientContext* context() { return &context_; }
  grpc::GenericStub& stub() { return *state_->stub; }
  EventLoop::State& loop() { return *state_->loop; }
  grpc::CompletionQueue* queue() { return &loop().queue; }

 private:
  const std::shared_ptr<Connection::State> state_;
  grpc::ClientContext context_;
  int pending_ = 0;
};

class UnaryCall final : public Call {
 public:
  using Done = std::function<void(const absl::Status&, grpc::ByteBuffer&)>;

  UnaryCall(std::shared_ptr<Connection::State> state, const std::string& method,
            const std::string& request, int64_t timeout_ns, Done done)
      : Call(std::move(state)), done_(std::move(done)) {
    context()->set_deadline(After(timeout_ns));
    reader_ = stub().PrepareUnaryCall(context(), method, ToBuffer(request), queue());
    reader_->StartCall();
    reader_->Finish(&response_, &status_, Tag());
  }

 private:
  void Proceed(bool /*ok*/) override { done_(ToStatus(status_), response_); }

  Done done_;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader_;
  grpc::ByteBuffer response_;
  grpc::Status status_;
};

template <typename Response>
UnaryCall::Done Parsing(std::function<void(absl::StatusOr<Response>)> done) {
  return [done = std::move(done)](const absl::Status& status, grpc::ByteBuffer& buffer) {
    Response response;
    const absl::Status parsed = status.ok() ? Parse(buffer, response) : FromAgent(status);
    done(parsed.ok() ? absl::StatusOr<Response>(std::move(response)) : parsed);
  };
}

// The reply may be large, so it is not copied.
absl::StatusOr<absl::Cord> ToCord(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  if (buffer.Valid()) {
    if (const grpc::Status dumped = buffer.Dump(&slices); !dumped.ok()) return ToStatus(dumped);
  }
  absl::Cord reply;
  for (grpc::Slice& slice : slices) {
    // A small slice holds its bytes inside itself, so it must not move.
    auto kept = std::make_shared<grpc::Slice>(std::move(slice));
    const std::string_view bytes(reinterpret_cast<const char*>(kept->begin()), kept->size());
    reply.Append(absl::MakeCordFromExternal(bytes, [kept = std::move(kept)] {}));
  }
  return reply;
}

class ProfileCall final : public Call {
 public:
  ProfileCall(std::shared_ptr<Connection::State> state, std::string_view method,
              const google::protobuf::Message& request,
              std::function<void(const v1::ProfileResponse&)> take,
              std::function<void(absl::Status)> done)
      : Call(std::move(state)), take_(std::move(take)), done_(std::move(done)) {
    // Starting then sends nothing and completes nothing: the headers go with the request.
    context()->set_initial_metadata_corked(true);
    stream_ = stub().PrepareCall(context(), AgentMethod(method), queue());
    stream_->StartCall(nullptr);
    stream_->WriteLast(ToBuffer(request.SerializeAsString()), {}, Tag());
  }

 private:
  enum class Stage : uint8_t { kAsking, kReading, kFinishing };

  void Proceed(bool ok) override {
    if (stage_ == Stage::kFinishing) return done_(FromAgent(ToStatus(status_)));
    // A worker may answer before it has taken the request, so a failed write says nothing.
    if (std::exchange(stage_, Stage::kReading) == Stage::kReading) {
      if (!ok) {
        stage_ = Stage::kFinishing;
        return stream_->Finish(&status_, Tag());
      }
      v1::ProfileResponse response;
      if (const absl::Status parsed = Parse(buffer_, response); !parsed.ok()) {
        context()->TryCancel();
        return done_(parsed);
      }
      take_(response);
    }
    stream_->Read(&buffer_, Tag());
  }

  std::function<void(const v1::ProfileResponse&)> take_;
  std::function<void(absl::Status)> done_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  Stage stage_ = Stage::kAsking;
  grpc::ByteBuffer buffer_;
  grpc::Status status_;
};

// One stream carries all pings. Setting up a call for each would make the way out the longer one.
class ClockCall final : public Call {
 public:
  explicit ClockCall(std::shared_ptr<Connection::State> state)
      : Call(std::move(state)),
        stream_(stub().PrepareCall(context(), AgentMethod("Clock"), queue())) {
    stream_->StartCall(Tag());
  }
  ClockCall(const ClockCall&) = delete;
  ClockCall& operator=(const ClockCall&) = delete;
  ~ClockCall() override {
    if (done_) --loop().pings;
  }

  void Ping(std::function<void(std::optional<trace::Ping>)> done) {
    done_ = std::move(done);
    ++loop().pings;
    if (started_) Send();
  }

 private:
  bool IsPing() const override { return true; }
  bool Idles() const override { return true; }

  void Send() {
    if (broken_) return Answer(std::nullopt);
    const grpc::ByteBuffer request = ToBuffer("");
    stream_->Read(&buffer_, Tag());
    loop().last_ping_ns = sent_ns_ = MonotonicNs();
    stream_->Write(request, Tag());
  }

  void Answer(std::optional<trace::Ping> ping) {
    --loop().pings;
    std::exchange(done_, nullptr)(ping);
  }

  void Proceed(bool ok) override {
    const int64_t now_ns = MonotonicNs();
    broken_ = broken_ || !ok;
    if (pending() > 1) return;  // Of the write and the read, the other is still to come.
    if (!std::exchange(started_, true)) return Send();
    v1::ClockResponse response;
    broken_ = broken_ || !Parse(buffer_, response).ok();
    Answer(broken_ ? std::nullopt
                   : std::optional(trace::Ping{sent_ns_, now_ns, response.time_ns()}));
  }

  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  std::function<void(std::optional<trace::Ping>)> done_;
  bool started_ = false;
  bool broken_ = false;
  int64_t sent_ns_ = 0;
  grpc::ByteBuffer buffer_;
};

void RunOldestHeld(EventLoop::State& loop) {
  const EventLoop::State::Completion oldest = loop.held.front();
  loop.held.pop_front();
  oldest.call->Complete(oldest.ok);
}

}  // namespace

EventLoop::EventLoop() {
  RaiseDescriptorLimit();
  state_ = std::make_unique<State>();
}

EventLoop::~EventLoop() {
  while (!state_->held.empty()) RunOldestHeld(*state_);
  state_->queue.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; state_->queue.Next(&tag, &ok);) static_cast<Call*>(tag)->Complete(ok);
}

void EventLoop::Wake() { state_->woken = true; }

void EventLoop::RunUntil(int64_t time_ns) {
  State& loop = *state_;
  loop.woken = false;
  int64_t now_ns = MonotonicNs();
  do {
    const bool pinging = loop.pings > 0 && now_ns - loop.last_ping_ns < kStalePingNs;
    const int64_t until_ns =
        loop.held.empty() ? time_ns : std::min(time_ns, loop.held.front().due_ns);
    void* tag = nullptr;
    bool ok = false;
    if ((pinging || loop.held.empty()) &&
        loop.queue.AsyncNext(&tag, &ok, After(until_ns - now_ns)) ==
            grpc::CompletionQueue::GOT_EVENT) {
      Call* const call = static_cast<Call*>(tag);
      if (pinging && !call->IsPing()) {
        loop.held.push_back({call, ok, MonotonicNs() + kHoldNs});
      } else {
        call->Complete(ok);
      }
    } else if (!loop.held.empty()) {
      RunOldestHeld(loop);
    }
    now_ns = MonotonicNs();
  } while (now_ns < time_ns && !(loop.woken && loop.held.empty()));
}

Connection::Connection(EventLoop& loop, const rpc::Address& address, const ConnectOptions& options)
    : state_(std::make_shared<State>()) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, options.use_proxy ? 1 : 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Otherwise the window grows to many megabytes.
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
  const auto credentials = MakeCredentials(address, options, arguments);
  state_->stub = std::make_unique<grpc::GenericStub>(
      grpc::CreateCustomChannel(target, credentials, arguments));
  state_->token = options.token;
}

Connection::~Connection() {
  state_->closed = true;
  for (Call* call : std::exchange(state_->calls, {})) call->Cancel();
}

void Connection::Status(int64_t timeout_ns,
                        std::function<void(absl::StatusOr<v1::StatusResponse>)> done,
                        uint32_t recent_steps) {
  v1::StatusRequest request;
  request.set_recent_steps(recent_steps);
  new UnaryCall(state_, AgentMethod("Status"), request.SerializeAsString(), timeout_ns,
                Parsing(std::move(done)));
}

void Connection::Ping(std::function<void(std::optional<trace::Ping>)> done) {
  if (state_->clock == nullptr) state_->clock = new ClockCall(state_);
  state_->clock->Ping(std::move(done));
}

void Connection::Profile(const v1::ProfileRequest& request,
                         std::function<void(const v1::ProfileResponse&)> take,
                         std::function<void(absl::Status)> done) {
  new ProfileCall(state_, "Profile", request, std::move(take), std::move(done));
}

void Connection::Dump(std::function<void(const v1::ProfileResponse&)> take,
                      std::function<void(absl::Status)> done) {
  new ProfileCall(state_, "Dump", v1::DumpRequest(), std::move(take), std::move(done));
}

void Connection::Snapshot(int64_t last_ns, std::function<void(const v1::ProfileResponse&)> take,
                          std::function<void(absl::Status)> done) {
  v1::SnapshotRequest request;
  request.set_last(static_cast<double>(last_ns) / 1e9);
  new ProfileCall(state_, "Snapshot", request, std::move(take), std::move(done));
}

void Connection::Start(const v1::StartRequest& request, int64_t timeout_ns,
                       std::function<void(absl::StatusOr<v1::StartResponse>)> done) {
  new UnaryCall(state_, AgentMethod("Start"), request.SerializeAsString(), timeout_ns,
                Parsing(std::move(done)));
}

void Connection::Invoke(const char* method, const std::string& request, int64_t timeout_ns,
                        std::function<void(absl::StatusOr<absl::Cord>)> done) {
  new UnaryCall(state_, method, request, timeout_ns,
                [done = std::move(done)](const absl::Status& status, grpc::ByteBuffer& buffer) {
                  done(status.ok() ? ToCord(buffer) : status);
                });
}

void Connection::Stop(uint64_t capture_id, int64_t timeout_ns,
                      std::function<void(absl::StatusOr<bool>)> done) {
  v1::StopRequest request;
  request.set_capture_id(capture_id);
  new UnaryCall(state_, AgentMethod("Stop"), request.SerializeAsString(), timeout_ns,
                Parsing<v1::StopResponse>(
                    [done = std::move(done)](const absl::StatusOr<v1::StopResponse>& reply) {
                      done(reply.ok() ? absl::StatusOr<bool>(reply->stopped()) : reply.status());
                    }));
}

}  // namespace profctl::client
