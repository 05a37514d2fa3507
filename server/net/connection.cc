#include "server/net/connection.h"

#include <sys/socket.h>

#include <cerrno>
#include <functional>
#include <utility>

#include "base/status_macros.h"
#include "base/system_clock.h"
#include "server/grpc/limits.h"

namespace profctl::server {
namespace {

constexpr size_t kReceiveBytes = 8 << 10;
// These three keep one connection's turn short, so that another's clock ping does not wait for
// long.
constexpr size_t kSendBytes = 64 << 10;
constexpr int64_t kTurnPoints = 64;
constexpr size_t kPieceBytes = 256;

}  // namespace

Connection::Connection(Descriptor socket, Dispatcher& dispatcher, const Secrets& secrets,
                       absl::Status refusal)
    : socket_(std::move(socket)),
      secrets_(secrets),
      context_(secrets.tls()),
      refusal_(std::move(refusal)),
      session_(dispatcher, std::bind_front(&Connection::Admit, this)),
      accepted_ns_(MonotonicNs()),
      received_ns_(accepted_ns_),
      called_ns_(accepted_ns_) {}

absl::Status Connection::Admit(std::string_view path, std::string_view authorization) {
  RETURN_IF_ERROR(refusal_);
  // A capture outlasts the token that began it, and its client must still be able to end it.
  if (path == "/profctl.v1.Profiler/Stop" && std::exchange(may_stop_, false)) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(secrets_.Admit(tls_ ? tls_->auth_state() : AuthState::kPlainText, context_.get(),
                                 authorization));
  authenticated_ = true;
  may_stop_ = may_stop_ || path == "/profctl.v1.Profiler/Profile";
  called_ns_ = received_ns_;
  return absl::OkStatus();
}

int64_t Connection::Receive(int64_t now_ns) {
  const int64_t read_points = input_.empty() ? Fill(now_ns) : 0;
  int64_t points = 0;
  std::string_view rest = input_;
  while (!closed() && !rest.empty() && points < kTurnPoints) {
    const std::string_view piece = rest.substr(0, kPieceBytes);
    points += session_.Receive(piece);
    rest.remove_prefix(piece.size());
  }
  input_.erase(0, input_.size() - rest.size());
  return read_points + points;
}

int64_t Connection::Fill(int64_t now_ns) {
  char buffer[kReceiveBytes];
  const ssize_t size = recv(fd(), buffer, sizeof buffer, MSG_DONTWAIT);
  if (size <= 0) {
    if (size == 0 || (errno != EAGAIN && errno != EINTR)) Abort();
    return kFramePoints;
  }
  const std::string_view received(buffer, size);
  auto points = static_cast<int64_t>(kFramePoints + (received.size() / kBytesPerPoint));
  const bool first = received_bytes_ == 0;
  received_bytes_ += received.size();
  received_ns_ = now_ns;
  pinged_ = false;
  if (first && received.front() == kTlsHandshakeByte && context_ != nullptr) {
    tls_.emplace(*context_);
    points += kTlsHandshakePoints;
  }
  // Without TLS, a handshake gets an answer in plain text, from which its client can tell.
  is_plain_ = !tls_;
  if (is_plain_) {
    input_ = received;
  } else if (!tls_->Decrypt(received, input_, output_) || output_.size() > 4 * kSendBytes) {
    // TLS answers some records by itself, and a client may never read those answers.
    Flush();
    Abort();
  }
  return points;
}

void Connection::Send() {
  wants_room_ = !Flush();
  if (!wants_room_ && CanCarryFrames()) {
    std::string frames;
    session_.Send(tls_ ? frames : output_, kSendBytes);
    if (!frames.empty() && !tls_->Encrypt(frames, output_)) return Abort();
    const bool may_have_more = output_.size() >= kSendBytes;
    wants_room_ = !Flush() || may_have_more;
  }
  if (session_.over()) Abort();
}

bool Connection::Flush() {
  while (!closed() && !output_.empty()) {
    const ssize_t size = send(fd(), output_.data(), output_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0) {
      if (errno != EAGAIN && errno != EINTR) Abort();
      break;
    }
    sent_bytes_ += size;
    output_.erase(0, size);
  }
  return output_.empty();
}

void Connection::CheckTimes(int64_t now_ns) {
  const auto is_older = [now_ns](int64_t time_ns, int64_t ms) {
    return now_ns - time_ns > ms * 1'000'000;
  };
  if (has_calls()) called_ns_ = now_ns;
  if (!session_.established()) {
    if (is_older(accepted_ns_, kHandshakeMs)) Close("time for a handshake");
  } else if (is_older(called_ns_, kIdleMs)) {
    Close();
  } else if (has_calls() && pinged_ && is_older(received_ns_, kUntakenDataMs)) {
    Abort();
  } else if (has_calls() && !pinged_ && is_older(received_ns_, kPingAfterMs)) {
    pinged_ = true;
    // The client may only now have had a reason to send, or this process may have been stopped.
    received_ns_ = now_ns - (int64_t{kPingAfterMs} * 1'000'000);
    session_.Ping();
  }
}

void Connection::Close(std::string_view limit) {
  is_plain_ |= context_ == nullptr;
  if (CanCarryFrames()) {
    session_.End(limit);
    Send();
  } else if (!limit.empty() && sent_bytes_ == 0) {
    output_ = kTlsAlert;
    Flush();
  }
  Abort();
}

}  // namespace profctl::server
