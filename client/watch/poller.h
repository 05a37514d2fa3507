// Polls all workers of one job, for as long as it takes, on the calling thread.
//
//   Poller poller(options);
//   while (poller.Run(trace::MonotonicNs() + 20'000'000).ok()) Show(poller.readings());

#ifndef PROFCTL_CLIENT_WATCH_POLLER_H_
#define PROFCTL_CLIENT_WATCH_POLLER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/watch/host_poller.h"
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

 private:
  absl::Status ChooseJob(int64_t now_ns);
  void ForgetReplaced(int64_t now_ns);
  void List(int64_t now_ns);

  const PollOptions options_;
  EventLoop loop_;
  std::deque<HostPoller> hosts_;
  std::optional<std::string> job_;  // On bare hosts.
  std::optional<std::string> other_job_;
  bool undecided_ = false;  // Between several jobs.
  int64_t ran_ns_;
  std::vector<const Reading*> readings_;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_POLLER_H_
