#include "server/net/clients.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <new>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "rpc/refusals.h"
#include "rpc/socket_owner.h"

namespace profctl::server {
namespace {

constexpr int kThrottledMs = 10;
constexpr int64_t kOverLimitNs = 2'000'000'000;

size_t MaxConnections() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<size_t>(descriptors.rlim_cur / kDescriptorsPerConnection, 4, kMaxConnections);
}

// All local users have the same address, so another user's is marked in `address`. Their floods
// then use up only their own share.
absl::Status CheckUser(const Descriptor& socket, std::string& address) {
  const absl::StatusOr<uid_t> user = rpc::PeerUser(socket.fd());
  if (user.ok() && (*user == 0 || *user == geteuid() || *user == getuid())) return absl::OkStatus();
  if (absl::IsResourceExhausted(user.status())) {
    return absl::ResourceExhaustedError("it is at its limit of descriptors or of memory");
  }
  address = user.ok() ? absl::StrCat("user ", *user) : "unknown user";
  return absl::PermissionDeniedError(user.ok() ? rpc::kOtherUserRefusal : rpc::kUnknownUserRefusal);
}

}  // namespace

Clients::Clients(Dispatcher& dispatcher, const Secrets& secrets, bool own_user_only)
    : dispatcher_(dispatcher), secrets_(secrets), own_user_only_(own_user_only) {}

bool Clients::has_calls() const {
  return std::ranges::any_of(clients_, [](const Client& client) {
    return client.authenticated &&
           (client.connection->has_calls() || client.connection->wants_room());
  });
}

void Clients::Add(Descriptor socket, std::string address, int64_t now_ns) {
  absl::Status refusal = own_user_only_ ? CheckUser(socket, address) : absl::OkStatus();
  if (anonymous_buckets_.IsEmptyFor(address, now_ns)) {
    return Connection(std::move(socket), dispatcher_, secrets_, refusal).Close("request rate");
  }
  const bool over_limit = !MakeRoomFor(address);
  if (over_limit) refusal.Update(absl::ResourceExhaustedError("it is at its limit of connections"));
  auto connection =
      std::make_unique<Connection>(std::move(socket), dispatcher_, secrets_, std::move(refusal));
  clients_.push_back({++accepted_, std::move(address), now_ns, std::move(connection), over_limit});
  // While all anonymous connections are throttled, new ones must not run up a debt that outlasts
  // the flood.
  if (!anonymous_buckets_.IsEmpty(now_ns)) Charge(clients_.back(), kConnectionPoints, now_ns);
}

int Clients::AddPolled(std::vector<pollfd>& polled, int longest_ms, int64_t now_ns) const {
  for (const Client& client : clients_) {
    pollfd& entry = polled.emplace_back(client.connection->fd(), POLLRDHUP);
    if (client.connection->wants_room()) entry.events |= POLLOUT;
    if (IsThrottled(client, now_ns)) {
      longest_ms = std::min(longest_ms, kThrottledMs);
    } else {
      entry.events |= POLLIN;
      if (client.connection->has_input()) longest_ms = 0;
    }
  }
  return longest_ms;
}

void Clients::Serve(std::span<const pollfd> polled, int64_t now_ns) {
  for (size_t i = 0; i < clients_.size(); ++i) {
    try {
      Serve(clients_[i], polled[i], now_ns);
    } catch (const std::bad_alloc&) {
      clients_[i].connection->Abort();
    }
  }
  EraseClosed();
  std::ranges::stable_partition(clients_, [](const Client& client) { return !client.served; });
}

void Clients::DropOne() {
  if (!empty()) clients_.erase(clients_.begin());
}

void Clients::EraseClosed() {
  std::erase_if(clients_, [](const Client& client) { return client.connection->closed(); });
}

void Clients::Serve(Client& client, const pollfd& polled, int64_t now_ns) {
  Connection& connection = *client.connection;
  client.served = false;
  const bool hung_up = (polled.revents & ~(POLLIN | POLLOUT)) != 0;
  if ((polled.events & POLLIN) == 0) {
    if (hung_up) return connection.Abort();
  } else if (hung_up || (polled.revents & POLLIN) != 0 || connection.has_input()) {
    if (!IsThrottled(client, now_ns)) Receive(client, now_ns);
  }
  if (!connection.closed()) connection.CheckTimes(now_ns);
  if (!connection.closed()) connection.Send();
  if (!connection.closed() && client.over_limit && now_ns - client.accepted_ns > kOverLimitNs) {
    connection.Close("connections");
  }
}

void Clients::Receive(Client& client, int64_t now_ns) {
  Connection& connection = *client.connection;
  if (client.authenticated ? client.bucket.IsEmpty(now_ns)
                           : anonymous_buckets_.IsEmptyFor(client.address, now_ns)) {
    return connection.Close("request rate");
  }
  if (!client.authenticated && connection.received_bytes() > kMaxAnonymousBytes) {
    return connection.Close("bytes before authentication");
  }
  client.served = true;
  Charge(client, connection.Receive(now_ns), now_ns);
  // What a connection spent before authentication is moved to the authenticated buckets, so that
  // real clients never use up the anonymous ones.
  if (connection.authenticated() && !std::exchange(client.authenticated, true)) {
    anonymous_buckets_.Spend(client.address, -client.anonymous_points, now_ns);
    authenticated_buckets_.Spend(client.address, client.anonymous_points, now_ns);
  }
}

void Clients::Charge(Client& client, int64_t points, int64_t now_ns) {
  if (!client.authenticated) {
    client.anonymous_points += points;
    return anonymous_buckets_.Spend(client.address, points, now_ns);
  }
  const size_t earned =
      (client.connection->sent_bytes() - client.credited_bytes) / kReplyBytesPerPoint;
  const int64_t credit = std::min(points, static_cast<int64_t>(earned));
  client.credited_bytes += credit * kReplyBytesPerPoint;
  client.bucket.Spend(points - credit, now_ns);
  authenticated_buckets_.Spend(client.address, points, now_ns);
}

// An authenticated connection waits where an anonymous one would be closed, since it may be a
// capture that is not to blame.
bool Clients::IsThrottled(const Client& client, int64_t now_ns) const {
  if (!client.authenticated) return anonymous_buckets_.IsEmpty(now_ns);
  return authenticated_buckets_.IsEmpty(now_ns) ||
         authenticated_buckets_.IsEmptyFor(client.address, now_ns);
}

// Evicts the oldest anonymous connection: one of this address if that has used its share, and
// otherwise one of the address with the most connections.
bool Clients::MakeRoomFor(const std::string& address) {
  const size_t most = MaxConnections();
  for (;;) {
    EraseClosed();
    std::map<std::string_view, size_t> counts;
    for (const Client& client : clients_) ++counts[client.address];
    const bool has_its_share = counts[address] >= most / 2;
    if (!has_its_share && clients_.size() < most) return true;
    const Client* chosen = nullptr;
    for (const Client& client : clients_) {
      if (client.authenticated || (has_its_share && client.address != address)) continue;
      if (chosen == nullptr || std::pair(counts[client.address], chosen->number) >
                                   std::pair(counts[chosen->address], client.number)) {
        chosen = &client;
      }
    }
    if (chosen == nullptr) return false;
    chosen->connection->Close("connections");
  }
}

}  // namespace profctl::server
