// The part of a watch that judges the job again and again, and tells Prometheus and the alert
// command. Not thread-safe.

#ifndef PROFCTL_CLIENT_WATCH_MONITOR_H_
#define PROFCTL_CLIENT_WATCH_MONITOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/watch/alert_command.h"
#include "client/watch/incidents.h"
#include "client/watch/judge.h"
#include "client/watch/metrics.h"
#include "client/watch/watch.h"

namespace profctl::client::watch {

class Monitor {
 public:
  // Both must outlive it.
  Monitor(const WatchOptions& options, Observer& observer)
      : options_(options), observer_(observer) {}

  absl::Status Start();
  // Judges the job if that is due.
  void Advance(Poller& poller);
  void CountSnapshot();
  void Finish();

 private:
  void Announce(const Incident& incident, bool has_begun);
  void ReportFailures(const std::vector<std::string>& failures);

  const WatchOptions& options_;
  Observer& observer_;
  Judge judge_;
  Incidents incidents_;
  std::unique_ptr<Metrics> metrics_;
  std::optional<AlertCommand> alert_;
  int64_t next_ns_ = 0;
  bool warned_of_summaries_ = false;
};

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_MONITOR_H_
