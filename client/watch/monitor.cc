#include "client/watch/monitor.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "base/system_clock.h"
#include "client/watch/json_events.h"

namespace profctl::client::watch {

absl::Status Monitor::Start() {
  if (options_.alert) alert_.emplace(*options_.alert);
  if (!options_.metrics) return absl::OkStatus();
  ASSIGN_OR_RETURN(metrics_, Metrics::Serve(*options_.metrics));
  observer_.OnServing(metrics_->url());
  return absl::OkStatus();
}

void Monitor::Advance(Poller& poller) {
  // Judging a very large job takes seconds, and gets no more than this part of the time.
  constexpr int64_t kTimeOverJudging = 3;
  constexpr int64_t kLeastStacksNs = 500'000'000;
  if (const int64_t began_ns = MonotonicNs(); began_ns >= next_ns_) {
    const Judgement judgement = judge_.Run(poller, options_.targets);
    const int64_t now_ns = MonotonicNs();
    next_ns_ = began_ns + std::max({options_.interval_ns,
                                    judgement.took_stacks ? kLeastStacksNs : kLeastRoundNs,
                                    kTimeOverJudging * (now_ns - began_ns)});
    for (const trace::WorkerInfo& worker : judgement.summary->info.workers) {
      if (worker.unavailable.empty() || std::exchange(warned_of_summaries_, true)) continue;
      observer_.OnWarning(worker.ShortLabel() +
                          " cannot be judged: " + worker.unavailable[0].reason);
    }
    const Incidents::Changes changes = incidents_.Update(judgement.summary, now_ns);
    for (const Incident& incident : changes.ended) Announce(incident, /*has_begun=*/false);
    for (const Incident& incident : changes.begun) Announce(incident, /*has_begun=*/true);
    if (metrics_) metrics_->Update(judgement, incidents_.all(), began_ns);
  }
  if (alert_) ReportFailures(alert_->Advance(MonotonicNs()));
}

void Monitor::CountSnapshot() {
  if (metrics_) metrics_->CountSnapshot();
}

void Monitor::Finish() {
  if (alert_) ReportFailures(alert_->Finish());
}

void Monitor::Announce(const Incident& incident, bool has_begun) {
  observer_.OnFinding(incident, has_begun);
  if (alert_) alert_->Add(incident.id, FindingEvent(incident, has_begun, WallNs()));
}

void Monitor::ReportFailures(const std::vector<std::string>& failures) {
  for (const std::string& failure : failures) {
    observer_.OnWarning(failure);
    if (metrics_) metrics_->CountFailedAlert();
  }
}

}  // namespace profctl::client::watch
