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
// Nothing would wake a wait on a descriptor that the job has closed.
constexpr int kLongestWaitMs = 500;
constexpr int kPauseMs = 10;
constexpr int kOutOfResourcesMs = 50;
constexpr int kSurplusMs = 2000;
constexpr int kAcceptsPerTurn = 16;

size_t MaxConnections() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<size_t>(descriptors.rlim_cur / kDescriptorsPerConnection, 4, kMaxConnections);
}

}  // namespace

Switchboard::Switchboard(std::unique_ptr<Listener> listener, std::shared_ptr<const Secrets> secrets)
    : listener_(std::move(listener)),
      secrets_(std::move(secrets)),
      doorbell_(std::make_shared<Doorbell>(listener_->socket())) {}

Switchboard::~Switchboard() {
  CloseAllAfter(0);
  if (thread_.joinable()) thread_.join();
  doorbell_->Close();
}

absl::Status Switchboard::Start(Take take) {
  if (doorbell_->fd() < 0) return absl::ResourceExhaustedError("serving needs more descriptors");
  {
    const MutexLock lock(take_mutex_);
    take_ = std::move(take);
  }
  ASSIGN_OR_RETURN(thread_, agent::StartBackgroundThread("profctl-accept", [this] {
                     doorbell_->Attend();
                     for (bool running = true; running;) {
                       try {
                         running = Turn();
                       } catch (const std::bad_alloc&) {
                         std::this_thread::sleep_for(std::chrono::milliseconds(kOutOfResourcesMs));
                       }
                     }
                     for (const Line& line : lines_) line.connection->Close();
                   }));
  return absl::OkStatus();
}

void Switchboard::Vouch(uint64_t number) {
  const MutexLock lock(vouched_mutex_);
  vouched_.push_back(number);
}

void Switchboard::StopAccepting() {
  accepting_ = false;
  listener_->socket().BreakOff();
  const MutexLock lock(take_mutex_);
  take_ = nullptr;
}

void Switchboard::CloseAllAfter(int64_t ns) {
  end_ns_ = MonotonicNs() + ns;
  doorbell_->Ring();
}

bool Switchboard::Turn() {
  std::erase_if(lines_, [](const Line& line) { return line.connection->closed(); });
  Wait(MonotonicNs());
  const int64_t now_ns = MonotonicNs();
  if (now_ns >= end_ns_ || !listener_->socket().IsOpen()) return false;
  if (polled_.back().revents != 0) doorbell_->Quiet();
  const bool knocked = polled_[lines_.size()].revents != 0;
  Promote(now_ns);
  for (size_t i = 0; i < lines_.size(); ++i) Serve(lines_[i], polled_[i], now_ns);
  std::ranges::stable_partition(lines_, [](const Line& line) { return !line.served; });
  if (knocked) Accept(now_ns);
  return true;
}

void Switchboard::Wait(int64_t now_ns) {
  int64_t wait_ms = std::clamp<int64_t>(((end_ns_ - now_ns) / kNsPerMs) + 1, 0, kLongestWaitMs);
  const auto at_most = [&wait_ms](int64_t ms) { wait_ms = std::min(wait_ms, ms); };
  if (end_ns_ <= now_ns) at_most(0);
  polled_.clear();
  for (const Line& line : lines_) {
    const Connection::Wants wants = line.connection->wants();
    pollfd& polled = polled_.emplace_back(line.connection->fd(), POLLRDHUP);
    if (wants.room) polled.events |= POLLOUT;
    if (wants.closing) at_most(0);
    if (!wants.input) continue;
    if (IsHeldBack(line, now_ns)) {
      at_most(kPauseMs);
    } else {
      polled.events |= POLLIN;
      if (wants.has_input) at_most(0);
    }
  }
  const bool paused = now_ns < accept_again_ns_;
  if (paused) at_most(kPauseMs);
  polled_.emplace_back(accepting_ && !paused ? listener_->socket().fd : -1, POLLIN);
  polled_.emplace_back(doorbell_->fd(), POLLIN);
  // It fails for want of memory, or where the job has lowered its limit of descriptors below these.
  if (poll(polled_.data(), polled_.size(), static_cast<int>(wait_ms)) < 0 && errno != EINTR) {
    if (!lines_.empty()) lines_.front().connection->Abandon();
    std::this_thread::sleep_for(std::chrono::milliseconds(kOutOfResourcesMs));
  }
}

// What a member spent as a stranger moves with it, so that real clients never use up the strangers'
// allowance.
void Switchboard::Promote(int64_t now_ns) {
  const MutexLock lock(vouched_mutex_);
  for (const uint64_t number : vouched_) {
    const auto line = std::ranges::find(lines_, number, &Line::number);
    if (line == lines_.end() || std::exchange(line->member, true)) continue;
    strangers_.Spend(line->address, -line->stranger_points, now_ns);
    members_.Spend(line->address, line->stranger_points, now_ns);
  }
  vouched_.clear();
}

void Switchboard::Serve(Line& line, const pollfd& polled, int64_t now_ns) {
  Connection& connection = *line.connection;
  line.served = false;
  if ((polled.revents & POLLOUT) != 0) connection.Send();
  const bool hung_up = (polled.revents & ~(POLLIN | POLLOUT)) != 0;
  if ((polled.events & POLLIN) == 0) {
    if (hung_up) return connection.Close();
  } else if (hung_up || (polled.revents & POLLIN) != 0 || connection.wants().has_input) {
    if (!IsHeldBack(line, now_ns)) Receive(line, now_ns);
  }
  if (connection.closed()) return;
  if (connection.wants().closing) return connection.Close();
  if (line.surplus && now_ns - line.accepted_ns > kSurplusMs * kNsPerMs) {
    return connection.Close("connections");
  }
  if (line.taken) return;
  if (const std::optional<Standing> standing = connection.standing()) {
    const MutexLock lock(take_mutex_);
    if (take_ == nullptr) return connection.Close();
    line.taken = true;
    take_(line.number, line.surplus ? Standing::kSurplus : *standing, line.connection);
  } else if (now_ns - line.accepted_ns > kHandshakeMs * kNsPerMs) {
    connection.Close("time for a handshake");
  }
}

void Switchboard::Receive(Line& line, int64_t now_ns) {
  Connection& connection = *line.connection;
  if (line.member ? line.allowance.IsSpent(now_ns) : strangers_.IsSpentBy(line.address, now_ns)) {
    return connection.Close("request rate");
  }
  if (!line.member && connection.received_bytes() > kMaxStrangerBytes) {
    return connection.Close("bytes before authentication");
  }
  line.served = true;
  Charge(line, connection.Receive(), now_ns);
}

void Switchboard::Charge(Line& line, int64_t points, int64_t now_ns) {
  if (!line.member) {
    line.stranger_points += points;
    return strangers_.Spend(line.address, points, now_ns);
  }
  const size_t earned = (line.connection->sent_bytes() - line.credited_bytes) / kReplyBytesPerPoint;
  const int64_t credit = std::min(points, static_cast<int64_t>(earned));
  line.credited_bytes += credit * kReplyBytesPerPoint;
  line.allowance.Spend(points - credit, now_ns);
  members_.Spend(line.address, points, now_ns);
}

// A member waits where a stranger would be closed, since it may be a capture that is not to blame.
bool Switchboard::IsHeldBack(const Line& line, int64_t now_ns) const {
  if (!line.member) return strangers_.IsSpent(now_ns);
  return members_.IsSpent(now_ns) || members_.IsSpentBy(line.address, now_ns);
}

void Switchboard::Accept(int64_t now_ns) {
  for (int i = 0; i < kAcceptsPerTurn; ++i) {
    if (accepts_.IsSpent(now_ns)) {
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
    auto connection = std::make_shared<Connection>(std::move(socket), secrets_->tls(), doorbell_);
    if (strangers_.IsSpentBy(address, now_ns)) {
      connection->Close("request rate");
    } else {
      const bool surplus = !MakeRoomFor(address);
      lines_.push_back({++accepted_, std::move(address), now_ns, std::move(connection), surplus});
      // While all strangers wait, new ones must not run up a debt that outlasts the flood.
      if (!strangers_.IsSpent(now_ns)) Charge(lines_.back(), kConnectionPoints, now_ns);
    }
  }
}

// The oldest stranger gives way: one of this address if that has its share, else one of the address
// with the most connections.
bool Switchboard::MakeRoomFor(const std::string& address) {
  const size_t most = MaxConnections();
  for (;;) {
    std::erase_if(lines_, [](const Line& line) { return line.connection->closed(); });
    std::map<std::string_view, size_t> counts;
    for (const Line& line : lines_) ++counts[line.address];
    const bool has_its_share = counts[address] >= most / 2;
    if (!has_its_share && lines_.size() < most) return true;
    const Line* chosen = nullptr;
    for (const Line& line : lines_) {
      if (line.member || (has_its_share && line.address != address)) continue;
      if (chosen == nullptr || std::pair(counts[line.address], chosen->number) >
                                   std::pair(counts[chosen->address], line.number)) {
        chosen = &line;
      }
    }
    if (chosen == nullptr) return false;
    chosen->connection->Close("connections");
  }
}

}  // namespace profctl::server
