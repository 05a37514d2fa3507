#include "client/transport/calls.h"

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "client/transport/replies.h"
#include "rpc/token.h"

namespace profctl::client {
namespace {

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

class UnaryCall final : public Call {
 public:
  UnaryCall(std::shared_ptr<Connection::State> state, const std::string& method,
            const std::string& request, int64_t timeout_ns, UnaryDone done)
      : Call(std::move(state)), done_(std::move(done)) {
    context()->set_deadline(DeadlineAfter(timeout_ns));
    reader_ = stub().PrepareUnaryCall(context(), method, ToBuffer(request), queue());
    reader_->StartCall();
    reader_->Finish(&response_, &status_, Tag());
  }

 private:
  void Proceed(bool /*ok*/) override {
    absl::Status status = listener().refusal();
    status.Update(status_.ok() ? listener().CheckReply() : ToStatus(status_));
    done_(status, response_);
  }

  UnaryDone done_;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader_;
  grpc::ByteBuffer response_;
  grpc::Status status_;
};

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
    if (stage_ == Stage::kFinishing) {
      return done_(listener().refusal().ok() ? FromAgent(ToStatus(status_)) : listener().refusal());
    }
    // A worker may answer before it has taken the request, so a failed write says nothing.
    if (std::exchange(stage_, Stage::kReading) == Stage::kReading) {
      if (!ok) {
        stage_ = Stage::kFinishing;
        return stream_->Finish(&status_, Tag());
      }
      v1::ProfileResponse response;
      // A stream stays on one connection, and may outlast its worker's listener.
      absl::Status parsed =
          std::exchange(heard_, true) ? absl::OkStatus() : listener().CheckReply();
      if (parsed.ok()) parsed = Parse(buffer_, response);
      if (!parsed.ok()) {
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
  bool heard_ = false;
  grpc::ByteBuffer buffer_;
  grpc::Status status_;
};

}  // namespace

// One stream carries all pings. Setting up a call for each would delay the request more than the
// reply, and so bias the offset.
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

Call::Call(std::shared_ptr<Connection::State> state) : state_(std::move(state)) {
  state_->calls.insert(this);
  if (!state_->token.empty()) {
    context_.AddMetadata(rpc::kAuthorizationKey, rpc::Authorization(state_->token));
  }
}

// gRPC would round a deadline of now up to the next millisecond.
gpr_timespec DeadlineAfter(int64_t ns) {
  if (ns <= 0) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(ns, GPR_TIMESPAN));
}

std::string AgentMethod(std::string_view name) {
  return absl::StrCat("/profctl.v1.Profiler/", name);
}

absl::Status ToAgentReply(const absl::Status& status, grpc::ByteBuffer& buffer,
                          google::protobuf::Message& reply) {
  return status.ok() ? Parse(buffer, reply) : FromAgent(status);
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

void StartUnaryCall(const std::shared_ptr<Connection::State>& state, const std::string& method,
                    const std::string& request, int64_t timeout_ns, UnaryDone done) {
  new UnaryCall(state, method, request, timeout_ns, std::move(done));
}

void StartProfileCall(const std::shared_ptr<Connection::State>& state, std::string_view method,
                      const google::protobuf::Message& request,
                      std::function<void(const v1::ProfileResponse&)> take,
                      std::function<void(absl::Status)> done) {
  new ProfileCall(state, method, request, std::move(take), std::move(done));
}

void SendClockPing(const std::shared_ptr<Connection::State>& state,
                   std::function<void(std::optional<trace::Ping>)> done) {
  if (state->clock == nullptr) state->clock = new ClockCall(state);
  state->clock->Ping(std::move(done));
}

}  // namespace profctl::client
