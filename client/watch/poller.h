// Follows the workers of one job on the calling thread. client/discovery/ finds and polls them;
// this chooses the job and the ranks, and turns the answers into readings.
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

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "client/discovery/name_search.h"
#include "client/watch/reading.h"

namespace profctl::client::watch {

struct PollOptions {
  Targets targets;
  int64_t interval_ns = 0;
  // Asks for all step times, and sooner than the interval if steps are too short for it.
  bool every_step = false;
};

class Poller {
 public:
  explicit Poller(const PollOptions& options);

  // Asks each worker at most once, and takes answers until `until_ns`. Fails with InvalidArgument
  // if the first workers to be found on bare hosts are of several jobs, and none was chosen.
  absl::Status Run(int64_t until_ns);

  // Lists each worker once, including those that have yet to answer. Valid until the next Run.
  Readings readings() const { return readings_; }

  // Makes one more call to each worker that is answering, and waits for the answers. The result
  // also has those that failed, and no connections.
  std::vector<Contact> AskOnce(absl::FunctionRef<v1::StatusRequest(const Contact&)> make_request);

  // Returns targets that name exactly those workers, for a snapshot.
  Targets targets() const;

  // A job on these hosts that is answering, and is not the one being watched.
  const std::optional<std::string>& other_job() const { return other_job_; }

  // A message about the chosen ranks that no worker has, apart from those within the world size.
  // Empty if there are none.
  const std::string& missing_ranks() const { return missing_ranks_; }

  // Whether an address has yet to answer or fail for the first time.
  bool searching() const;

 private:
  int64_t ReadClock();
  void Ask(int64_t now_ns);
  absl::Status ChooseJob();
  void ForgetReplaced();
  std::vector<const Contact*> List() const;
  void KeepRanks(std::vector<const Contact*>& contacts);

  const Targets targets_;
  EventLoop loop_;
  SearchContext context_;
  std::deque<NameSearch> hosts_;
  size_t turn_ = 0;  // The host that is asked first.
  JobFilter filter_;
  std::optional<std::string> job_;  // The job that is followed on bare hosts.
  std::optional<std::string> other_job_;
  std::string missing_ranks_;
  bool undecided_ = false;  // Several jobs answer, and none has been chosen.
  int64_t ran_ns_;
  std::vector<Reading> storage_;
  std::vector<const Reading*> readings_;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_POLLER_H_
