// Polls all workers of one job, for as long as it takes, on the calling thread.
//
//   Poller poller(options);
//   while (poller.Run(MonotonicNs() + 20'000'000).ok()) Show(poller.readings());

#ifndef PROFCTL_CLIENT_WATCH_POLLER_H_
#define PROFCTL_CLIENT_WATCH_POLLER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/watch/name_poller.h"
#include "client/watch/reading.h"

namespace profctl::client::watch {

class Poller {
 public:
  explicit Poller(PollOptions options);

  // Asks each worker at most once, and takes answers until `until_ns`. Fails with InvalidArgument
  // if the first workers to be found on bare hosts are of several jobs, and none was chosen.
  absl::Status Run(int64_t until_ns);

  // Each worker once, those that are yet to answer included. Valid until the next Run.
  Readings readings() const { return readings_; }

  // Exactly those workers, for a snapshot.
  Targets targets() const;

  // A job on these hosts that is answering, and is not the one being watched.
  const std::optional<std::string>& other_job() const { return other_job_; }

  // Says which of the chosen ranks nobody has, unless the world size does. Empty if none.
  const std::string& lack() const { return lack_; }

  // Whether an address has yet to answer or fail for the first time.
  bool searching() const;

 private:
  void Ask(int64_t now_ns);
  absl::Status ChooseJob(int64_t now_ns);
  void ForgetReplaced(int64_t now_ns);
  void List(int64_t now_ns);
  void KeepRanks();

  const PollOptions options_;
  EventLoop loop_;
  Pacer pacer_;
  Resolver resolver_;
  std::deque<NamePoller> hosts_;
  size_t turn_ = 0;  // The host that is asked first.
  JobFilter filter_;
  std::optional<std::string> job_;  // On bare hosts.
  std::optional<std::string> other_job_;
  std::string lack_;
  bool undecided_ = false;  // Between several jobs.
  int64_t ran_ns_;
  std::vector<const Reading*> readings_;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_POLLER_H_
