#include "server/grpc/reply.h"

#include <arpa/inet.h>

#include <cstring>
#include <new>
#include <utility>

#include "base/system_clock.h"

namespace profctl::server {

Reply::Reply(std::optional<int64_t> deadline_ns, std::function<void()> wake)
    : deadline_ns_(deadline_ns), wake_(std::move(wake)) {}

bool Reply::Write(std::string_view message) {
  char prefix[kMessagePrefixBytes] = {};
  const uint32_t length = htonl(message.size());
  std::memcpy(prefix + 1, &length, sizeof length);
  const MutexLock lock(mutex_);
  if (cancelled_) return false;
  if (wake_ == nullptr) {
    // Reserve first, so that no failure leaves half a message.
    copied_.reserve(copied_.size() + sizeof prefix + message.size());
    copied_.append(prefix, sizeof prefix).append(message);
    return true;
  }
  copied_.append(prefix, sizeof prefix);
  lent_ = message;
  wake_();
  while (!cancelled_ && copied_.size() + lent_.size() > 0) taken_.Wait(mutex_);
  const bool sent = copied_.size() + lent_.size() == 0;
  lent_ = {};
  return sent;
}

bool Reply::cancelled() const {
  const MutexLock lock(mutex_);
  return cancelled_;
}

// The caller may be another server's thread, with other descriptors, so it must not use `wake_`.
// The handler does that as it finishes.
void Reply::Cancel() {
  const MutexLock lock(mutex_);
  cancelled_ = true;
  taken_.SignalAll();
}

std::optional<int64_t> Reply::time_left_ns() const {
  return deadline_ns_ ? std::optional(*deadline_ns_ - MonotonicNs()) : std::nullopt;
}

void Reply::Finish(absl::Status status) {
  const MutexLock lock(mutex_);
  if (!status_) status_ = std::move(status);
  if (wake_ != nullptr) wake_();
}

Reply::State Reply::state() const {
  const MutexLock lock(mutex_);
  return {cancelled_, copied_.size() + lent_.size(), status_};
}

size_t Reply::Take(std::span<char> out) {
  const MutexLock lock(mutex_);
  const size_t copied = copied_.copy(out.data(), out.size());
  copied_.erase(0, copied);
  const size_t lent = lent_.copy(out.data() + copied, out.size() - copied);
  lent_.remove_prefix(lent);
  if (copied_.size() + lent_.size() == 0) taken_.SignalAll();
  return copied + lent;
}

absl::Status Handle(const Method& method, std::string_view request, Call& call) {
  try {
    return method.handle(request, call);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("");  // A message would need memory.
  }
}

}  // namespace profctl::server
