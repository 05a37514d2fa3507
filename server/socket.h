// A socket that a forked child does not keep. A data loader's child would otherwise hold the port,
// or a client's connection, after the worker has gone. Making and closing sockets is thread-safe.

#ifndef PROFCTL_SERVER_SOCKET_H_
#define PROFCTL_SERVER_SOCKET_H_

#include "absl/functional/function_ref.h"

namespace profctl::server {

class Socket {
 public:
  Socket() = default;
  // Takes the descriptor that `open` returns, with no fork in between. `open` must not block. If it
  // fails, the socket is not ok() and errno is as it left it.
  explicit Socket(absl::FunctionRef<int()> open);
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  bool ok() const { return fd_ >= 0; }
  int fd() const { return fd_; }

  // Leaves closing it to the caller. Until then, children still do not keep it.
  int Release();

 private:
  int fd_ = -1;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SOCKET_H_
