#include "rpc/socket_owner.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <thread>
#include <utility>

namespace profctl::rpc {
namespace {

// A connection over loopback. Only root can give a socket to another user.
class SocketPair {
 public:
  SocketPair(const char* listen_on, const char* connect_to) {
    listener_ = Open(listen_on, "0", bind);
    sockaddr_in6 name{};
    socklen_t size = sizeof name;
    listen(listener_, 1);
    getsockname(listener_, reinterpret_cast<sockaddr*>(&name), &size);
    port = ntohs(name.sin6_port);
    client = Open(connect_to, std::to_string(port).c_str(), connect);
    if (client >= 0) (void)!fchown(client, ClientUser(), -1);
  }
  ~SocketPair() {
    for (const int fd : {listener_, client, server}) close(fd);
  }

  static uid_t ClientUser() {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    const uid_t user = fchown(fd, 54322, -1) == 0 ? 54322 : geteuid();
    close(fd);
    return user;
  }

  void Accept() { server = accept(listener_, nullptr, nullptr); }

  void StopListening() { close(std::exchange(listener_, -1)); }

  uint16_t port = 0;
  int client = -1;
  int server = -1;

 private:
  static int Open(const char* host, const char* port, int (*use)(int, const sockaddr*, socklen_t)) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host, port, &hints, &found) != 0) return -1;
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    if (use(fd, found->ai_addr, found->ai_addrlen) != 0) {
      close(fd);
      fd = -1;
    }
    freeaddrinfo(found);
    return fd;
  }

  int listener_ = -1;
};

// Makes socket(AF_NETLINK) fail on this thread, as systemd's RestrictAddressFamilies does.
void ForbidNetlink() {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_NETLINK, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(steps), steps};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

void CheckLifeOfConnection(const char* listen_on, const char* connect_to) {
  SCOPED_TRACE(std::string(connect_to) + " to " + listen_on);
  SocketPair pair(listen_on, connect_to);
  if (pair.client < 0 && errno != ECONNREFUSED) return;  // The host has no IPv6.
  EXPECT_FALSE(PeerUser(pair.client).ok()) << "not yet accepted";
  pair.Accept();
  EXPECT_EQ(PeerUser(pair.server), absl::StatusOr<uid_t>(SocketPair::ClientUser()));
  EXPECT_EQ(PeerUser(pair.client), absl::StatusOr<uid_t>(geteuid()));
  EXPECT_EQ(FindLocalListener(connect_to, pair.port).value().user, geteuid());
  pair.StopListening();
  EXPECT_TRUE(absl::IsNotFound(FindLocalListener(connect_to, pair.port).status()));
  shutdown(pair.client, SHUT_WR);
  EXPECT_EQ(PeerUser(pair.server), absl::StatusOr<uid_t>(SocketPair::ClientUser()));
  close(std::exchange(pair.client, -1));
  EXPECT_FALSE(PeerUser(pair.server).ok()) << "closed";
}

void CheckEveryFamily() {
  CheckLifeOfConnection("127.0.0.1", "127.0.0.1");
  CheckLifeOfConnection("127.0.0.1", "::ffff:127.0.0.1");
  CheckLifeOfConnection("::ffff:127.0.0.1", "127.0.0.1");
  CheckLifeOfConnection("127.0.0.1", "0.0.0.0");
  CheckLifeOfConnection("::1", "::1");
  CheckLifeOfConnection("0.0.0.0", "127.0.0.2");
  CheckLifeOfConnection("::", "::1");
}

TEST(PeerUser, IsKnownOnlyWhileAProcessHoldsTheOtherEnd) { CheckEveryFamily(); }

TEST(PeerUser, NeedsNoNetlink) {
  std::thread([] {
    ForbidNetlink();
    CheckEveryFamily();
  }).join();
}

TEST(PeerUser, IsUnknownAfterAReset) {
  SocketPair pair("127.0.0.1", "127.0.0.1");
  pair.Accept();
  const linger reset{.l_onoff = 1};
  setsockopt(pair.client, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  close(std::exchange(pair.client, -1));
  EXPECT_FALSE(PeerUser(pair.server).ok());
}

TEST(LoopbackPeerUser, FindsTheConnectionByItsOtherEnd) {
  SocketPair pair("127.0.0.1", "127.0.0.1");
  pair.Accept();
  sockaddr_in name{};
  socklen_t size = sizeof name;
  getsockname(pair.client, reinterpret_cast<sockaddr*>(&name), &size);
  const uint16_t port = ntohs(name.sin_port);
  EXPECT_EQ(LoopbackPeerUser("127.0.0.1", port), absl::StatusOr<uid_t>(SocketPair::ClientUser()));
  EXPECT_FALSE(LoopbackPeerUser("127.0.0.2", port).ok());
}

TEST(FindLocalListener, KnowsNothingOfOtherAddresses) {
  for (const char* ip : {"", "localhost", "192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"}) {
    EXPECT_TRUE(absl::IsOutOfRange(FindLocalListener(ip, 7470).status())) << ip;
  }
}

// There, this process and every stranger show as the same user.
TEST(PeerUser, IsUnknownInAUserNamespaceThatDoesNotMapIt) {
  SocketPair pair("127.0.0.1", "127.0.0.1");
  pair.Accept();
  EXPECT_EXIT(_exit(unshare(CLONE_NEWUSER) == 0 && PeerUser(pair.server).ok() ? 1 : 0),
              testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace profctl::rpc
