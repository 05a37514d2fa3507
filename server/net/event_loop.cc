#include "server/net/event_loop.h"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <map>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

#include "agent/os/background_thread.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::server {
namespace {

constexpr int64_t kNsPerMs = 1'000'000;
// Waits are bounded, because nothing would wake a wait on a descriptor that the job has closed.
constexpr int kLongestWaitMs = 500;
constexpr int kPauseMs = 10;
constexpr int kOutOfResourcesMs = 50;
constexpr int kOverLimitMs = 2000;
constexpr int kAcceptsPerTurn = 16;

size_t MaxConnections() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<size_t>(descriptors.rlim_cur / kDescriptorsPerConnection, 4, kMaxConnections);
}

}  // namespace

EventLoop::EventLoop(std::unique_ptr<Listener> listener, std::shared_ptr<const Secrets> secrets)
    : listener_(std::move(listener)),
      secrets_(std::move(secrets)),
      wakeup_(std::make_shared<Wakeup>(listener_->socket())) {}

EventLoop::~EventLoop() {
  CloseAllAfter(0);
  if (thread_.joinable()) thread_.join();
  wakeup_->Close();
}

absl::Status EventLoop::Start(OnConnection on_connection) {
  if (wakeup_->fd() < 0) return absl::ResourceExhaustedError("serving needs more descriptors");
  {
    const MutexLock lock(on_connection_mutex_);
    on_connection_ = std::move(on_connection);
  }
  ASSIGN_OR_RETURN(thread_, agent::StartBackgroundThread("profctl-accept", [this] {
                     wakeup_->SetPollingThread();
                     for (bool running = true; running;) {
                       try {
                         running = RunOnce();
                       } catch (const std::bad_alloc&) {
                         std::this_thread::sleep_for(std::chrono::milliseconds(kOutOfResourcesMs));
                       }
                     }
                     for (const Client& client : clients_) client.connection->Close();
                   }));
  return absl::OkStatus();
}

void EventLoop::MarkAuthenticated(uint64_t number) {
  const MutexLock lock(authenticated_mutex_);
  newly_authenticated_.push_back(number);
}

void EventLoop::StopAccepting() {
  accepting_ = false;
  listener_->socket().Shutdown();
  const MutexLock lock(on_connection_mutex_);
  on_connection_ = nullptr;
}

void EventLoop::CloseAllAfter(int64_t ns) {
  end_ns_ = MonotonicNs() + ns;
  wakeup_->Notify();
}

bool EventLoop::RunOnce() {
  std::erase_if(clients_, [](const Client& client) { return client.connection->closed(); });
  Wait(MonotonicNs());
  const int64_t now_ns = MonotonicNs();
  if (now_ns >= end_ns_ || !listener_->socket().IsOpen()) return false;
  if (polled_.back().revents != 0) wakeup_->Clear();
  const bool can_accept = polled_[clients_.size()].revents != 0;
  Promote(now_ns);
  for (size_t i = 0; i < clients_.size(); ++i) Serve(clients_[i], polled_[i], now_ns);
  std::ranges::stable_partition(clients_, [](const Client& client) { return !client.served; });
  if (can_accept) Accept(now_ns);
  return true;
}

void EventLoop::Wait(int64_t now_ns) {
  int64_t wait_ms = std::clamp<int64_t>(((end_ns_ - now_ns) / kNsPerMs) + 1, 0, kLongestWaitMs);
  const auto at_most = [&wait_ms](int64_t ms) { wait_ms = std::min(wait_ms, ms); };
  if (end_ns_ <= now_ns) at_most(0);
  polled_.clear();
  for (const Client& client : clients_) {
    const Connection::Wants wants = client.connection->wants();
    pollfd& polled = polled_.emplace_back(client.connection->fd(), POLLRDHUP);
    if (wants.room) polled.events |= POLLOUT;
    if (wants.closing) at_most(0);
    if (!wants.input) continue;
    if (IsThrottled(client, now_ns)) {
      at_most(kPauseMs);
    } else {
      polled.events |= POLLIN;
      if (wants.has_input) at_most(0);
    }
  }
  const bool paused = now_ns < accept_again_ns_;
  if (paused) at_most(kPauseMs);
  polled_.emplace_back(accepting_ && !paused ? listener_->socket().fd : -1, POLLIN);
  polled_.emplace_back(wakeup_->fd(), POLLIN);
  // poll fails for lack of memory, or if the job has lowered its descriptor limit below this many.
  if (poll(polled_.data(), polled_.size(), static_cast<int>(wait_ms)) < 0 && errno != EINTR) {
    if (!clients_.empty()) clients_.front().connection->Abandon();
    std::this_thread::sleep_for(std::chrono::milliseconds(kOutOfResourcesMs));
  }
}

// What a connection spent before authentication is moved to the authenticated buckets, so that real
// clients never use up the anonymous ones.
void EventLoop::Promote(int64_t now_ns) {
  const MutexLock lock(authenticated_mutex_);
  for (const uint64_t number : newly_authenticated_) {
    const auto client = std::ranges::find(clients_, number, &Client::number);
    if (client == clients_.end() || std::exchange(client->authenticated, true)) continue;
    anonymous_buckets_.Spend(client->address, -client->anonymous_points, now_ns);
    authenticated_buckets_.Spend(client->address, client->anonymous_points, now_ns);
  }
  newly_authenticated_.clear();
}

void EventLoop::Serve(Client& client, const pollfd& polled, int64_t now_ns) {
  Connection& connection = *client.connection;
  client.served = false;
  if ((polled.revents & POLLOUT) != 0) connection.Send();
  const bool hung_up = (polled.revents & ~(POLLIN | POLLOUT)) != 0;
  if ((polled.events & POLLIN) == 0) {
    if (hung_up) return connection.Close();
  } else if (hung_up || (polled.revents & POLLIN) != 0 || connection.wants().has_input) {
    if (!IsThrottled(client, now_ns)) Receive(client, now_ns);
  }
  if (connection.closed()) return;
  if (connection.wants().closing) return connection.Close();
  if (client.over_limit && now_ns - client.accepted_ns > kOverLimitMs * kNsPerMs) {
    return connection.Close("connections");
  }
  if (client.handed_over) return;
  if (const std::optional<AuthState> auth_state = connection.auth_state()) {
    const MutexLock lock(on_connection_mutex_);
    if (on_connection_ == nullptr) return connection.Close();
    client.handed_over = true;
    on_connection_(client.number, client.over_limit ? AuthState::kOverLimit : *auth_state,
                   client.connection);
  } else if (now_ns - client.accepted_ns > kHandshakeMs * kNsPerMs) {
    connection.Close("time for a handshake");
  }
}

void EventLoop::Receive(Client& client, int64_t now_ns) {
  Connection& connection = *client.connection;
  if (client.authenticated ? client.bucket.IsEmpty(now_ns)
                           : anonymous_buckets_.IsEmptyFor(client.address, now_ns)) {
    return connection.Close("request rate");
  }
  if (!client.authenticated && connection.received_bytes() > kMaxAnonymousBytes) {
    return connection.Close("bytes before authentication");
  }
  client.served = true;
  Charge(client, connection.Receive(), now_ns);
}

void EventLoop::Charge(Client& client, int64_t points, int64_t now_ns) {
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
bool EventLoop::IsThrottled(const Client& client, int64_t now_ns) const {
  if (!client.authenticated) return anonymous_buckets_.IsEmpty(now_ns);
  return authenticated_buckets_.IsEmpty(now_ns) ||
         authenticated_buckets_.IsEmptyFor(client.address, now_ns);
}

void EventLoop::Accept(int64_t now_ns) {
  for (int i = 0; i < kAcceptsPerTurn; ++i) {
    if (accepts_.IsEmpty(now_ns)) {
      accept_again_ns_ = now_ns + (kPauseMs * kNsPerMs);
      return;
    }
    std::string address;
    Socket socket = listener_->Accept(address);
    if (!socket.ok()) {
      // Out of descriptors or memory: the connection stays pending, and polling would spin.
      if (errno != EAGAIN) accept_again_ns_ = now_ns + (kOutOfResourcesMs * kNsPerMs);
      return;
    }
    accepts_.Spend(1, now_ns);
    auto connection = std::make_shared<Connection>(std::move(socket), secrets_->tls(), wakeup_);
    if (anonymous_buckets_.IsEmptyFor(address, now_ns)) {
      connection->Close("request rate");
    } else {
      const bool over_limit = !MakeRoomFor(address);
      clients_.push_back(
          {++accepted_, std::move(address), now_ns, std::move(connection), over_limit});
      // While all anonymous connections are throttled, new ones must not run up a debt that
      // outlasts the flood.
      if (!anonymous_buckets_.IsEmpty(now_ns)) Charge(clients_.back(), kConnectionPoints, now_ns);
    }
  }
}

// Evicts the oldest anonymous connection: one of this address if that has used its share, and
// otherwise one of the address with the most connections.
bool EventLoop::MakeRoomFor(const std::string& address) {
  const size_t most = MaxConnections();
  for (;;) {
    std::erase_if(clients_, [](const Client& client) { return client.connection->closed(); });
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
