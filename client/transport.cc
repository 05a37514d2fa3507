#include "client/transport.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "profctl/v1/profiler.grpc.pb.h"
#include "rpc/token.h"
#include "trace/system_clock.h"

namespace profctl::client {
namespace {

class Call;
class ClockCall;

}  // namespace

// Shared with the calls, which outlive the connection until gRPC has let go of them.
struct Connection::State {
  grpc::CompletionQueue* queue = nullptr;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Profiler::Stub> stub;
  std::string token;
  bool closed = false;
  absl::flat_hash_set<Call*> calls;
  ClockCall* clock = nullptr;
};

namespace {

gpr_timespec After(int64_t ns) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(ns, GPR_TIMESPAN));
}

absl::Status ToStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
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
  v1::Profiler::Stub& stub() { return *state_->stub; }
  const std::shared_ptr<grpc::Channel>& channel() { return state_->channel; }
  grpc::CompletionQueue* queue() { return state_->queue; }

 private:
  const std::shared_ptr<Connection::State> state_;
  grpc::ClientContext context_;
  int pending_ = 0;
};

template <typename Response>
class UnaryCall final : public Call {
 public:
  // `start` is the stub's asynchronous method.
  template <typename Method, typename Request>
  UnaryCall(std::shared_ptr<Connection::State> state, Method start, const Request& request,
            int64_t timeout_ns, std::function<void(absl::StatusOr<Response>)> done)
      : Call(std::move(state)), done_(std::move(done)) {
    context()->set_deadline(After(timeout_ns));
    reader_ = (stub().*start)(context(), request, queue());
    reader_->Finish(&response_, &status_, Tag());
  }

 private:
  void Proceed(bool /*ok*/) override {
    if (status_.ok()) {
      done_(std::move(response_));
    } else {
      done_(ToStatus(status_));
    }
  }

  std::function<void(absl::StatusOr<Response>)> done_;
  std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> reader_;
  Response response_;
  grpc::Status status_;
};

class GenericCall final : public Call {
 public:
  GenericCall(std::shared_ptr<Connection::State> state, const char* method,
              const std::string& request, int64_t timeout_ns,
              std::function<void(absl::StatusOr<absl::Cord>)> done)
      : Call(std::move(state)), done_(std::move(done)), stub_(channel()) {
    context()->set_deadline(After(timeout_ns));
    const grpc::Slice slice(request);
    reader_ = stub_.PrepareUnaryCall(context(), method, grpc::ByteBuffer(&slice, 1), queue());
    reader_->StartCall();
    reader_->Finish(&response_, &status_, Tag());
  }

 private:
  // The reply may be large, so it is not copied here.
  void Proceed(bool /*ok*/) override {
    std::vector<grpc::Slice> slices;
    if (status_.ok() && response_.Valid()) status_ = response_.Dump(&slices);
    if (!status_.ok()) return done_(ToStatus(status_));
    absl::Cord reply;
    for (grpc::Slice& slice : slices) {
      // A small slice holds its bytes inside itself, so it must not move.
      auto kept = std::make_shared<grpc::Slice>(std::move(slice));
      const std::string_view bytes(reinterpret_cast<const char*>(kept->begin()), kept->size());
      reply.Append(absl::MakeCordFromExternal(bytes, [kept = std::move(kept)] {}));
    }
    done_(std::move(reply));
  }

  std::function<void(absl::StatusOr<absl::Cord>)> done_;
  grpc::GenericStub stub_;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader_;
  grpc::ByteBuffer response_;
  grpc::Status status_;
};

class ProfileCall final : public Call {
 public:
  template <typename Method, typename Request>
  ProfileCall(std::shared_ptr<Connection::State> state, Method start, const Request& request,
              std::function<void(const v1::ProfileResponse&)> take,
              std::function<void(absl::Status)> done)
      : Call(std::move(state)),
        take_(std::move(take)),
        done_(std::move(done)),
        reader_((stub().*start)(context(), request, queue(), Tag())) {}

 private:
  enum class Stage : uint8_t { kStarting, kReading, kFinishing };

  void Proceed(bool ok) override {
    if (stage_ == Stage::kFinishing) {
      done_(ToStatus(status_));
    } else if (!ok) {
      stage_ = Stage::kFinishing;
      reader_->Finish(&status_, Tag());
    } else {
      if (std::exchange(stage_, Stage::kReading) == Stage::kReading) take_(response_);
      reader_->Read(&response_, Tag());
    }
  }

  std::function<void(const v1::ProfileResponse&)> take_;
  std::function<void(absl::Status)> done_;
  std::unique_ptr<grpc::ClientAsyncReader<v1::ProfileResponse>> reader_;
  Stage stage_ = Stage::kStarting;
  v1::ProfileResponse response_;
  grpc::Status status_;
};

// One stream carries all pings. Setting up a call for each would make the way out the longer one.
class ClockCall final : public Call {
 public:
  explicit ClockCall(std::shared_ptr<Connection::State> state)
      : Call(std::move(state)), stream_(stub().AsyncClock(context(), queue(), Tag())) {}

  void Ping(std::function<void(std::optional<trace::Ping>)> done) {
    done_ = std::move(done);
    if (started_) Send();
  }

 private:
  bool Idles() const override { return true; }

  void Send() {
    if (broken_) return std::exchange(done_, nullptr)(std::nullopt);
    stream_->Read(&response_, Tag());
    sent_ns_ = trace::MonotonicNs();
    stream_->Write(v1::ClockRequest(), Tag());
  }

  void Proceed(bool ok) override {
    const int64_t now_ns = trace::MonotonicNs();
    broken_ = broken_ || !ok;
    if (pending() > 1) return;  // Of the write and the read, the other is still to come.
    if (!std::exchange(started_, true) || broken_) return Send();
    std::exchange(done_, nullptr)(trace::Ping{sent_ns_, now_ns, response_.time_ns()});
  }

  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::ClockRequest, v1::ClockResponse>> stream_;
  std::function<void(std::optional<trace::Ping>)> done_;
  bool started_ = false;
  bool broken_ = false;
  int64_t sent_ns_ = 0;
  v1::ClockResponse response_;
};

}  // namespace

EventLoop::EventLoop() : queue_(std::make_unique<grpc::CompletionQueue>()) {}

EventLoop::~EventLoop() {
  queue_->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_->Next(&tag, &ok);) static_cast<Call*>(tag)->Complete(ok);
}

void EventLoop::RunUntil(int64_t time_ns) {
  void* tag = nullptr;
  bool ok = false;
  int64_t left_ns = std::max<int64_t>(time_ns - trace::MonotonicNs(), 0);
  while (left_ns >= 0 &&
         queue_->AsyncNext(&tag, &ok, After(left_ns)) == grpc::CompletionQueue::GOT_EVENT) {
    static_cast<Call*>(tag)->Complete(ok);
    left_ns = time_ns - trace::MonotonicNs();
  }
}

Connection::Connection(EventLoop& loop, const rpc::Address& address, const ConnectOptions& options)
    : state_(std::make_shared<State>()) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, options.use_proxy ? 1 : 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetMaxReceiveMessageSize(static_cast<int>(options.max_reply_bytes));
  // The scheme keeps a host named "unix" a host, and the target is a URI, where % is an escape.
  const auto escaped = [](const rpc::Address& to) {
    return absl::StrReplaceAll(to.ToString(), {{"%", "%25"}});
  };
  const std::string target = address.ip.empty()
                                 ? "dns:///" + escaped(address)
                                 : (absl::StrContains(address.ip, ':') ? "ipv6:" : "ipv4:") +
                                       escaped({address.ip, address.port});
  state_->queue = loop.queue_.get();
  const auto credentials = MakeCredentials(address, options, arguments);
  state_->channel = grpc::CreateCustomChannel(target, credentials, arguments);
  state_->stub = v1::Profiler::NewStub(state_->channel);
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
  new UnaryCall<v1::StatusResponse>(state_, &v1::Profiler::Stub::AsyncStatus, request, timeout_ns,
                                    std::move(done));
}

void Connection::Ping(std::function<void(std::optional<trace::Ping>)> done) {
  if (state_->clock == nullptr) state_->clock = new ClockCall(state_);
  state_->clock->Ping(std::move(done));
}

void Connection::Profile(const v1::ProfileRequest& request,
                         std::function<void(const v1::ProfileResponse&)> take,
                         std::function<void(absl::Status)> done) {
  new ProfileCall(state_, &v1::Profiler::Stub::AsyncProfile, request, std::move(take),
                  std::move(done));
}

void Connection::Dump(std::function<void(const v1::ProfileResponse&)> take,
                      std::function<void(absl::Status)> done) {
  new ProfileCall(state_, &v1::Profiler::Stub::AsyncDump, v1::DumpRequest(), std::move(take),
                  std::move(done));
}

void Connection::Snapshot(int64_t last_ns, std::function<void(const v1::ProfileResponse&)> take,
                          std::function<void(absl::Status)> done) {
  v1::SnapshotRequest request;
  request.set_last(static_cast<double>(last_ns) / 1e9);
  new ProfileCall(state_, &v1::Profiler::Stub::AsyncSnapshot, request, std::move(take),
                  std::move(done));
}

void Connection::Start(const v1::StartRequest& request, int64_t timeout_ns,
                       std::function<void(absl::StatusOr<v1::StartResponse>)> done) {
  new UnaryCall<v1::StartResponse>(state_, &v1::Profiler::Stub::AsyncStart, request, timeout_ns,
                                   std::move(done));
}

void Connection::Invoke(const char* method, const std::string& request, int64_t timeout_ns,
                        std::function<void(absl::StatusOr<absl::Cord>)> done) {
  new GenericCall(state_, method, request, timeout_ns, std::move(done));
}

void Connection::Stop(uint64_t capture_id, int64_t timeout_ns,
                      std::function<void(absl::StatusOr<bool>)> done) {
  v1::StopRequest request;
  request.set_capture_id(capture_id);
  new UnaryCall<v1::StopResponse>(
      state_, &v1::Profiler::Stub::AsyncStop, request, timeout_ns,
      [done = std::move(done)](const absl::StatusOr<v1::StopResponse>& reply) {
        done(reply.ok() ? absl::StatusOr<bool>(reply->stopped()) : reply.status());
      });
}

}  // namespace profctl::client
