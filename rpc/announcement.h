// The names in the abstract namespace of Unix sockets by which an agent shows that it listens on
// this host. Any process here may bind one, and no process elsewhere can. Thread-safe.

#ifndef PROFCTL_RPC_ANNOUNCEMENT_H_
#define PROFCTL_RPC_ANNOUNCEMENT_H_

#include <sys/socket.h>

#include <string_view>

namespace profctl::rpc {

// Binds or connects the datagram socket `fd` to the name of the agent at `ip` and `port`. It does
// not allocate.
bool CallWithName(int (*call)(int, const sockaddr*, socklen_t), int fd, std::string_view ip,
                  int port, std::string_view suffix = "");

// Whether an agent on this host has announced that it takes connections to `ip` and `port`.
bool IsAnnounced(std::string_view ip, int port);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_ANNOUNCEMENT_H_
