#include "client/discovery/port_probe.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "base/system_clock.h"

namespace profctl::client {

PortProbe::PortProbe(const std::string& ip, uint16_t port, int64_t timeout_ns)
    : started_ns_(MonotonicNs()), timeout_ns_(timeout_ns) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* to = nullptr;
  if (getaddrinfo(ip.c_str(), std::to_string(port).c_str(), &hints, &to) != 0) return;
  fd_ = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd_ < 0 || connect(fd_, to->ai_addr, to->ai_addrlen) != 0) error_ = errno;
  freeaddrinfo(to);
}

PortProbe::~PortProbe() {
  if (fd_ >= 0) close(fd_);
}

std::optional<absl::Status> PortProbe::Poll(int64_t now_ns) {
  if (error_ == EINPROGRESS) {
    const int64_t age_ns = now_ns - started_ns_;
    if (now_ns < poll_ns_ && age_ns < timeout_ns_) return std::nullopt;
    poll_ns_ = now_ns + (age_ns / 8);  // Back off, since thousands of probes may be waiting.
    pollfd ready{.fd = fd_, .events = POLLOUT};
    if (poll(&ready, 1, 0) <= 0) {
      return age_ns < timeout_ns_ ? std::nullopt : std::optional(absl::DeadlineExceededError(""));
    }
    socklen_t size = sizeof error_;
    getsockopt(fd_, SOL_SOCKET, SO_ERROR, &error_, &size);
  }
  if (error_ == ECONNREFUSED) return absl::UnavailableError("Connection refused");
  if (error_ == EHOSTUNREACH || error_ == ENETUNREACH) return absl::UnavailableError("No route");
  if (error_ == ETIMEDOUT) return absl::UnavailableError("Connection timed out");
  return absl::OkStatus();
}

}  // namespace profctl::client
