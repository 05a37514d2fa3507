// A worker's connections, held to server/grpc/limits.h. Nothing is done for a client but on what is
// read from it, so the rates bound the CPU time that any flood can take. Not thread-safe.

#ifndef PROFCTL_SERVER_NET_CLIENTS_H_
#define PROFCTL_SERVER_NET_CLIENTS_H_

#include <poll.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/grpc/dispatcher.h"
#include "server/net/connection.h"
#include "server/net/descriptor.h"
#include "server/net/secrets.h"
#include "server/net/token_bucket.h"

namespace profctl::server {

class Clients {
 public:
  // With `own_user_only`, the kernel must vouch for each client.
  Clients(Dispatcher& dispatcher, const Secrets& secrets, bool own_user_only);

  bool empty() const { return clients_.empty(); }
  bool has_calls() const;

  void Add(Descriptor socket, std::string address, int64_t now_ns);

  // Appends an entry for each client, and returns for how many milliseconds they can wait, up to
  // `longest_ms`.
  int AddPolled(std::vector<pollfd>& polled, int longest_ms, int64_t now_ns) const;
  // Gives each a turn. `polled` begins with those entries.
  void Serve(std::span<const pollfd> polled, int64_t now_ns);

  void DropOne();
  void DropAll() { clients_.clear(); }

 private:
  struct Client {
    uint64_t number;
    std::string address;
    int64_t accepted_ns;
    std::unique_ptr<Connection> connection;
    bool over_limit;  // It is kept only briefly, to be told so and to check health.
    TokenBucket bucket{kAuthenticatedConnectionRate};
    int64_t anonymous_points = 0;
    size_t credited_bytes = 0;
    bool authenticated = false;
    bool served = false;  // It was read from in this turn.
  };

  void Serve(Client& client, const pollfd& polled, int64_t now_ns);
  void Receive(Client& client, int64_t now_ns);
  void Charge(Client& client, int64_t points, int64_t now_ns);
  bool IsThrottled(const Client& client, int64_t now_ns) const;
  bool MakeRoomFor(const std::string& address);
  void EraseClosed();

  Dispatcher& dispatcher_;
  const Secrets& secrets_;
  const bool own_user_only_;
  std::vector<Client> clients_;  // Those that were served longest ago come first.
  uint64_t accepted_ = 0;
  SharedTokenBucket anonymous_buckets_{kAllAnonymousRate, kAnonymousAddressRate};
  SharedTokenBucket authenticated_buckets_{kAllAuthenticatedRate, kAuthenticatedAddressRate};
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_CLIENTS_H_
