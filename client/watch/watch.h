// Follows a job's workers, judges them if asked to, and takes a snapshot of all of them when a
// trigger fires. It runs on the calling thread, and does not poll during a snapshot.

#ifndef PROFCTL_CLIENT_WATCH_WATCH_H_
#define PROFCTL_CLIENT_WATCH_WATCH_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/summary/summary.h"
#include "client/transport/targets.h"
#include "client/watch/incidents.h"
#include "client/watch/reading.h"
#include "client/watch/snapshot_folder.h"
#include "client/watch/triggers.h"

namespace profctl::client::watch {

struct WatchOptions {
  // Such a watch judges the job, and does not exit for the number of its snapshots.
  bool monitors() const { return metrics || alert; }

  Targets targets;
  // If set, it finds the hosts again, since a job may come back on others.
  std::function<absl::StatusOr<Targets>()> find_targets;
  std::optional<std::string> metrics;  // An address.
  std::optional<std::string> alert;    // A command.
  TriggerOptions triggers;
  int64_t interval_ns = 0;
  std::optional<int64_t> duration_ns;
  int64_t last_ns = 0;  // The least that a snapshot looks back.
  SnapshotSpace snapshots;
  std::function<std::string()> new_path;
};

// Receives the events of a watch. Their text may come from workers, so it needs escaping.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void OnProgress(Readings readings) = 0;
  // If the snapshot failed, `path` is empty and the summary's losses say why.
  virtual void OnSnapshot(const Alarm& alarm, const analysis::Summary& summary,
                          const std::string& path) = 0;
  virtual void OnFinding(const Incident& incident, bool has_begun) = 0;
  virtual void OnServing(const std::string& url) = 0;
  virtual void OnWarning(const std::string& message) = 0;
  // Called at the end, with the addresses and ranks that never answered.
  virtual void OnLosses(const std::vector<std::string>& losses) = 0;
  // Returning false ends the watch.
  virtual bool listening() const = 0;
};

// Returns whether all is complete: every snapshot, and no address or wanted rank that never
// answered. Fails with InvalidArgument for several jobs on bare hosts, and with Unavailable if no
// worker ever answered. It ends once `interrupts` is not 0.
absl::StatusOr<bool> Watch(const WatchOptions& options, const std::atomic<int>& interrupts,
                           Observer& observer);

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_WATCH_H_
