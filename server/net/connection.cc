#include "server/net/connection.h"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "rpc/refusals.h"
#include "server/net/limits.h"

namespace profctl::server {
namespace {

constexpr size_t kReceiveBytes = 8 << 10;
constexpr size_t kSendBytes = 64 << 10;
constexpr int64_t kTurnPoints = 64;
// Keeps a frame that is packed with requests from being taken in one turn.
constexpr size_t kPieceBytes = 512;

}  // namespace

Connection::Connection(Socket socket, std::shared_ptr<SSL_CTX> tls,
                       std::shared_ptr<const Wakeup> wakeup)
    : context_(std::move(tls)),
      wakeup_(std::move(wakeup)),
      fd_(socket.fd()),
      socket_(std::move(socket)) {}

Connection::Outcome Connection::Read(Sink sink, Done& done) {
  const MutexLock lock(mutex_);
  if (!socket_.ok()) return Outcome::kClosed;
  sink_ = std::move(sink);
  read_done_ = std::move(done);
  wakeup_->Notify();
  return Outcome::kLater;
}

Connection::Outcome Connection::Write(Source source, Done& done) {
  const MutexLock lock(mutex_);
  if (!socket_.ok()) return Outcome::kClosed;
  has_written_ = true;
  source_ = std::move(source);
  if (Flush()) return Outcome::kNow;
  write_done_ = std::move(done);
  wakeup_->Notify();
  return Outcome::kLater;
}

void Connection::Abandon() {
  const MutexLock lock(mutex_);
  over_ = true;
  wakeup_->Notify();
}

Connection::Wants Connection::wants() const {
  const MutexLock lock(mutex_);
  return {.input = !auth_state_ || read_done_ != nullptr,
          .has_input = !input_.empty() && read_done_ != nullptr,
          .room = !output_.empty() || write_done_ != nullptr,
          .closing = over_};
}

size_t Connection::sent_bytes() const {
  const MutexLock lock(mutex_);
  return sent_bytes_;
}

int64_t Connection::Receive() {
  int64_t points = 0;
  if (input_.empty()) {
    const MutexLock lock(mutex_);
    points = Fill();
  }
  return points + Deliver();
}

int64_t Connection::Fill() {
  char buffer[kReceiveBytes];
  const ssize_t size = socket_.ref().IsOpen() ? recv(fd_, buffer, sizeof buffer, MSG_DONTWAIT) : 0;
  if (size <= 0) {
    over_ |= size == 0 || (errno != EAGAIN && errno != EINTR);
    return kFramePoints;
  }
  const std::string_view received(buffer, size);
  auto points = static_cast<int64_t>(kFramePoints + (received.size() / kBytesPerPoint));
  const bool first = received_bytes_ == 0;
  received_bytes_ += received.size();
  if (first && received.front() != kTlsHandshakeByte) {
    auth_state_ = context_ != nullptr ? AuthState::kPlainText : AuthState::kOk;
  } else if (first && context_ != nullptr) {
    tls_.emplace(*context_);
    points += kTlsHandshakePoints;
  } else if (first) {
    // A TLS client can tell from any plain answer that there is no TLS here.
    output_ = GoAwayFrame("this worker has no TLS", /*first=*/true);
    Flush();
    over_ = true;
    return points;
  }
  if (!tls_) {
    input_ = received;
    return points;
  }
  const bool alive = tls_->Decrypt(received, input_, output_);
  Flush();
  // TLS answers some records by itself, and a client may never read those answers, so bound them.
  over_ |= !alive || output_.size() > 4 * kSendBytes;
  if (!auth_state_ && tls_->established()) auth_state_ = tls_->auth_state();
  return points;
}

int64_t Connection::Deliver() {
  int64_t points = 0;
  Done done;
  {
    const MutexLock lock(mutex_);
    if (input_.empty()) return 0;
    if (read_done_ == nullptr || over_) return kFramePoints;
    std::string_view rest = input_;
    while (!rest.empty() && points < kTurnPoints) {
      const size_t size = meter_.Take(rest.substr(0, kPieceBytes), points);
      sink_(rest.substr(0, size));
      rest.remove_prefix(size);
    }
    input_.erase(0, input_.size() - rest.size());
    if (!meter_.overfull()) done = std::exchange(read_done_, nullptr);
  }
  if (done != nullptr) {
    done(true);
  } else {
    Close("request size");
  }
  return points;
}

void Connection::Send() {
  Done done;
  {
    const MutexLock lock(mutex_);
    if (Flush()) done = std::exchange(write_done_, nullptr);
  }
  if (done != nullptr) done(true);
}

void Connection::Queue(std::string_view plain) {
  if (tls_) {
    over_ |= !tls_->Encrypt(plain, output_);
  } else {
    output_.append(plain);
  }
}

bool Connection::Flush() {
  // A job that closed all descriptors may have opened another with this number.
  over_ |= !socket_.ref().IsOpen();
  while (!over_) {
    if (output_.empty() && source_ != nullptr) {
      std::string plain;
      while (source_ != nullptr && plain.size() < kSendBytes) {
        const std::string_view piece = source_(kSendBytes - plain.size());
        plain.append(piece);
        if (piece.empty()) source_ = nullptr;
      }
      if (!plain.empty()) Queue(plain);
      continue;
    }
    if (output_.empty()) return true;
    const ssize_t size =
        send(socket_.fd(), output_.data(), output_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0) {
      over_ = errno != EAGAIN && errno != EINTR;
      break;
    }
    sent_bytes_ += size;
    output_.erase(0, size);
  }
  return false;
}

void Connection::Close(std::string_view limit) {
  Done waiting[2];
  {
    const MutexLock lock(mutex_);
    // gRPC writes whole frames, so ours may follow any write that has ended.
    if (!limit.empty() && source_ == nullptr) {
      if (auth_state_ || context_ == nullptr) {
        Queue(GoAwayFrame(absl::StrCat(rpc::kLimitRefusal, limit), !has_written_));
      } else if (sent_bytes_ == 0) {
        output_ = kTlsAlert;
      }
      Flush();
    }
    over_ = true;
    socket_ = Socket();
    fd_ = -1;
    tls_.reset();
    source_ = nullptr;
    waiting[0] = std::exchange(read_done_, nullptr);
    waiting[1] = std::exchange(write_done_, nullptr);
  }
  for (Done& done : waiting) {
    if (done != nullptr) done(false);
  }
}

}  // namespace profctl::server
