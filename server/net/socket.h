// A socket that a forked child does not keep. A data loader's child would otherwise hold the port,
// or a client's connection, after the worker has gone. Making and closing sockets is thread-safe.

#ifndef PROFCTL_SERVER_NET_SOCKET_H_
#define PROFCTL_SERVER_NET_SOCKET_H_

#include <sys/types.h>

#include "absl/functional/function_ref.h"

namespace profctl::server {

// Names a socket that may have been closed, by its owner or by the job. The number may then be
// reused, so the inode shows whether the descriptor is still that socket.
struct SocketRef {
  int fd = -1;
  ino_t inode = 0;

  bool IsOpen() const;
  // Makes its reads and writes fail, if it is still open.
  void Shutdown() const;
};

class Socket {
 public:
  Socket() = default;
  // Takes the descriptor that `open` returns, with no fork in between. `open` must not block. If it
  // fails, the socket is not ok() and errno is as it left it.
  explicit Socket(absl::FunctionRef<int()> open);
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  bool ok() const { return ref_.fd >= 0; }
  const SocketRef& ref() const { return ref_; }
  int fd() const { return ref_.fd; }

 private:
  SocketRef ref_;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_SOCKET_H_
