// The names in the abstract namespace of Unix sockets by which an agent shows that it listens on
// this host. Any process here may bind one, and no process elsewhere can. Thread-safe.

#ifndef PROFCTL_RPC_ANNOUNCEMENT_H_
#define PROFCTL_RPC_ANNOUNCEMENT_H_

#include <sys/socket.h>

#include <string>
#include <string_view>

namespace profctl::rpc {

// What the agent that listens at `ip` and `port` binds.
std::string PortName(std::string_view ip, int port);

// `call` is bind or connect, and `fd` a datagram socket.
bool CallWithName(int (*call)(int, const sockaddr*, socklen_t), int fd, std::string_view name);

// Whether an agent on this host has announced that it takes connections to `ip` and `port`.
bool IsAnnounced(std::string_view ip, int port);

}  // namespace profctl::rpc

#endif  // PROFCTL_RPC_ANNOUNCEMENT_H_
