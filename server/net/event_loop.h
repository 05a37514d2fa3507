// The thread that accepts connections, reads from them, and holds them to server/net/limits.h. gRPC
// works only on what this gives it, so the rates bound the CPU time that any flood can take.
// Thread-safe.

#ifndef PROFCTL_SERVER_NET_EVENT_LOOP_H_
#define PROFCTL_SERVER_NET_EVENT_LOOP_H_

#include <poll.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "server/net/allowance.h"
#include "server/net/connection.h"
#include "server/net/listener.h"
#include "server/net/secrets.h"
#include "server/net/wakeup.h"

namespace profctl::server {

class Switchboard {
 public:
  // Gets each connection once it has a standing, with a number that no other has.
  using Take = std::function<void(uint64_t number, Standing, std::shared_ptr<Connection>)>;

  Switchboard(std::unique_ptr<Listener> listener, std::shared_ptr<const Secrets> secrets);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  // Closes every connection.
  ~Switchboard();

  absl::Status Start(Take take);

  // A call of this connection has been admitted, which makes it a member.
  void Vouch(uint64_t number);

  // Returns after the last call of `take`.
  void StopAccepting();
  void CloseAllAfter(int64_t ns);

 private:
  struct Line {
    uint64_t number;
    std::string address;
    int64_t accepted_ns;
    std::shared_ptr<Connection> connection;
    bool surplus;  // Kept for a moment, to be told so and to check health.
    Allowance allowance{kMemberConnectionRate};
    int64_t stranger_points = 0;
    size_t credited_bytes = 0;
    bool taken = false;
    bool member = false;
    bool served = false;  // In this turn.
  };

  bool Turn();
  void Wait(int64_t now_ns);
  void Promote(int64_t now_ns);
  void Serve(Line& line, const pollfd& polled, int64_t now_ns);
  void Receive(Line& line, int64_t now_ns);
  void Charge(Line& line, int64_t points, int64_t now_ns);
  bool IsHeldBack(const Line& line, int64_t now_ns) const;
  void Accept(int64_t now_ns);
  bool MakeRoomFor(const std::string& address);

  const std::unique_ptr<Listener> listener_;
  const std::shared_ptr<const Secrets> secrets_;
  const std::shared_ptr<Doorbell> doorbell_;
  std::thread thread_;
  std::atomic<bool> accepting_ = true;
  std::atomic<int64_t> end_ns_ = std::numeric_limits<int64_t>::max();

  Mutex take_mutex_;
  Take take_ ABSL_GUARDED_BY(take_mutex_);
  Mutex vouched_mutex_;
  std::vector<uint64_t> vouched_ ABSL_GUARDED_BY(vouched_mutex_);

  // The thread's own.
  std::vector<Line> lines_;     // Those that were served longest ago come first.
  std::vector<pollfd> polled_;  // One for each line, then the listener and the doorbell.
  uint64_t accepted_ = 0;
  Allowance accepts_{kAcceptRate};
  int64_t accept_again_ns_ = 0;
  SharedAllowance strangers_{kAllStrangersRate, kStrangerAddressRate};
  SharedAllowance members_{kAllMembersRate, kMemberAddressRate};
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_NET_EVENT_LOOP_H_
