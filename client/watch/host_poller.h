// Keeps asking the workers at one IP address for their status, each at its own pace, over
// connections that stay open. On a bare host it follows workers as they come and go.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_HOST_POLLER_H_
#define PROFCTL_CLIENT_WATCH_HOST_POLLER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/discovery/address_choice.h"
#include "client/discovery/job_filter.h"
#include "client/discovery/pacer.h"
#include "client/transport/targets.h"
#include "client/transport/transport.h"
#include "client/watch/reading.h"

namespace profctl::client::watch {

struct PollOptions {
  Targets targets;
  int64_t interval_ns = 0;
  // Asks for all step times, and sooner than the interval where steps are too short for it.
  bool every_step = false;
};

class HostPoller {
 public:
  // All but the address must outlive it.
  HostPoller(EventLoop& loop, Pacer& pacer, const PollOptions& options, rpc::Address address);
  HostPoller(const HostPoller&) = delete;
  HostPoller& operator=(const HostPoller&) = delete;

  bool bare() const { return !address_.port; }
  // Whether a port has yet to answer or fail for the first time.
  bool searching() const;
  // Whether a worker is answering.
  bool live() const;
  AddressSigns signs() const;

  // Its name, or its IP address.
  void ShowAs(const std::string& host);

  // Makes the calls that are due. Their answers arrive when the loop runs. False if some had no
  // room to connect.
  bool Ask(int64_t now_ns);

  // This process was held up until now, so the calls under way say nothing against their workers.
  void Excuse(int64_t now_ns);

  // Adds the workers that `filter` wants, or all. A host with none is listed for its failure.
  void List(const JobFilter* filter, int64_t now_ns, std::vector<const Reading*>& readings);

  // Stops listing a worker of a bare host that is gone for good.
  void Forget(const Reading& reading);

 private:
  struct Port {
    Reading reading;
    std::unique_ptr<Connection> connection;
    bool has_worker = false;  // Otherwise it is only being tried.
    bool calling = false;
    bool excused = false;
    bool proven = false;  // The connection has carried an answer.
    int64_t next_ns = 0;
    std::optional<int64_t> due_since_ns;
    std::optional<Pacer::Slot> slot;  // During a call, until the connection is proven.
    JobClue clue;
  };

  Port& Add(uint16_t number);
  void Label(uint16_t number, Reading& reading) const;
  void Call(uint16_t number, Port& port, int64_t now_ns);
  void TakeAnswer(Port& port, int64_t asked_ns, const v1::StatusResponse& reply);
  void TakeFailure(uint16_t number, Port& port, const absl::Status& error);

  EventLoop& loop_;
  Pacer& pacer_;
  const PollOptions& options_;
  rpc::Address address_;
  std::map<uint16_t, Port> ports_;
  int64_t scan_ns_;  // When to try every port, if none is answering.
  uint64_t scans_ = 0;
  bool host_down_ = false;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_HOST_POLLER_H_
