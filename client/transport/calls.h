// The three kinds of RPC behind Connection: unary, a stream of responses, and the stream of clock
// pings. This header has gRPC's types, so only this folder's .cc files include it. Not thread-safe.

#ifndef PROFCTL_CLIENT_TRANSPORT_CALLS_H_
#define PROFCTL_CLIENT_TRANSPORT_CALLS_H_

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "client/transport/connection.h"
#include "client/transport/listener_check.h"
#include "profctl/v1/profiler.pb.h"

namespace profctl::client {

class Call;
class ClockCall;

struct EventLoop::State {
  struct Completion {
    Call* call;
    bool ok;
    int64_t due_ns;
  };

  grpc::CompletionQueue queue;
  std::deque<Completion> held;
  size_t pings = 0;  // How many are under way.
  int64_t last_ping_ns = 0;
  bool woken = false;
};

// Shared with the calls, which outlive the connection until gRPC has let go of them.
struct Connection::State {
  const ListenerCheck listener;
  EventLoop::State* loop = nullptr;
  std::unique_ptr<grpc::GenericStub> stub;
  std::string token;  // Empty unless the calls are to carry it.
  bool closed = false;
  absl::flat_hash_set<Call*> calls;
  ClockCall* clock = nullptr;
};

// One RPC. It deletes itself when it is over and gRPC holds no tag of it.
class Call {
 public:
  explicit Call(std::shared_ptr<Connection::State> state);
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
  const ListenerCheck& listener() const { return state_->listener; }
  grpc::GenericStub& stub() { return *state_->stub; }
  EventLoop::State& loop() { return *state_->loop; }
  grpc::CompletionQueue* queue() { return &loop().queue; }

 private:
  const std::shared_ptr<Connection::State> state_;
  grpc::ClientContext context_;
  int pending_ = 0;
};

// Returns the gRPC deadline that is `ns` from now.
gpr_timespec DeadlineAfter(int64_t ns);

// Returns the path of one of the agent's methods.
std::string AgentMethod(std::string_view name);

using UnaryDone = std::function<void(const absl::Status&, grpc::ByteBuffer&)>;

// These turn what a UnaryDone is given into a message from an agent, or into bytes.
absl::Status ToAgentReply(const absl::Status& status, grpc::ByteBuffer& buffer,
                          google::protobuf::Message& reply);
absl::StatusOr<absl::Cord> ToCord(const grpc::ByteBuffer& buffer);

void StartUnaryCall(const std::shared_ptr<Connection::State>& state, const std::string& method,
                    const std::string& request, int64_t timeout_ns, UnaryDone done);

void StartProfileCall(const std::shared_ptr<Connection::State>& state, std::string_view method,
                      const google::protobuf::Message& request,
                      std::function<void(const v1::ProfileResponse&)> take,
                      std::function<void(absl::Status)> done);

void SendClockPing(const std::shared_ptr<Connection::State>& state,
                   std::function<void(std::optional<trace::Ping>)> done);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_CALLS_H_
