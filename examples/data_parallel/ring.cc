#include "examples/data_parallel/ring.h"

#include <poll.h>
#include <profctl/profctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

namespace example {
namespace {

// In the abstract namespace, so that there is no file to clean up.
sockaddr_un AddressOf(const std::string& job, int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  ("ring/" + std::to_string(rank) + "/" + job)
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

int Checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

// Takes what a non-blocking send or recv returned off the front of `bytes`.
template <typename Byte>
bool Advance(std::span<Byte>& bytes, ssize_t count) {
  if (count > 0) bytes = bytes.subspan(count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

}  // namespace

Ring::Ring(const std::string& job, int rank, int size) : rank_(rank), size_(size) {
  const sockaddr_un own = AddressOf(job, rank);
  const int listener = Checked(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
  Checked(bind(listener, reinterpret_cast<const sockaddr*>(&own), sizeof own),
          "another process has this job and rank");
  Checked(listen(listener, 1), "listen");

  const sockaddr_un next = AddressOf(job, (rank + 1) % size);
  next_ = Checked(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
  while (connect(next_, reinterpret_cast<const sockaddr*>(&next), sizeof next) != 0) {
    if (errno != ECONNREFUSED) Checked(-1, "connect");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  previous_ = Checked(accept(listener, nullptr, nullptr), "accept");
  close(listener);
}

Ring::~Ring() {
  close(next_);
  close(previous_);
}

// Both at once, since all ranks would block if each sent first.
bool Ring::Exchange(std::span<const std::byte> out, std::span<std::byte> in) const {
  while (!out.empty() || !in.empty()) {
    pollfd sockets[] = {{out.empty() ? -1 : next_, POLLOUT}, {in.empty() ? -1 : previous_, POLLIN}};
    poll(sockets, 2, -1);
    if (!out.empty() &&
        !Advance(out, send(next_, out.data(), out.size(), MSG_DONTWAIT | MSG_NOSIGNAL))) {
      return false;
    }
    if (!in.empty() && !Advance(in, recv(previous_, in.data(), in.size(), MSG_DONTWAIT)))
      return false;
  }
  return true;
}

// Each part goes round once to be summed, and once more so that every rank has the sum.
bool Ring::AllReduce(std::span<float> values) {
  PROFCTL_COLLECTIVE("all_reduce", "dp");
  const auto part = [&](int index) {
    const size_t i = (index + (2 * size_)) % size_;
    const size_t begin = values.size() * i / size_;
    return values.subspan(begin, (values.size() * (i + 1) / size_) - begin);
  };
  for (int hop = 0; hop < 2 * (size_ - 1); ++hop) {
    const std::span<float> target = part(rank_ - hop - 1);
    received_.resize(target.size());
    if (!Exchange(std::as_bytes(part(rank_ - hop)), std::as_writable_bytes(std::span(received_)))) {
      return false;
    }
    const bool summing = hop < size_ - 1;
    for (size_t i = 0; i < target.size(); ++i) target[i] = received_[i] + (summing ? target[i] : 0);
  }
  return true;
}

}  // namespace example
