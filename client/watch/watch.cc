#include "client/watch/watch.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "client/capture/capture.h"
#include "client/transport/descriptors.h"
#include "client/watch/judge.h"
#include "client/watch/monitor.h"
#include "client/watch/poller.h"
#include "trace/file/capture_reader.h"
#include "trace/file/messages.h"

namespace profctl::client::watch {
namespace {

constexpr int64_t kTickNs = 20'000'000;
// From an alarm until the workers are asked, apart from the wait for silent ones.
constexpr int64_t kSnapshotLeadNs = 1'000'000'000;
// While a worker is missing, the scheduler or the host file is read again this often.
constexpr int64_t kFindHostsNs = 10'000'000'000;
constexpr auto kMaxLastNs = static_cast<int64_t>(trace::kMaxDurationSeconds * 1e9);

bool IsAwaited(const Reading* reading) { return reading->heard_ns == 0 && reading->answering(); }

class Session {
 public:
  Session(const WatchOptions& options, const std::atomic<int>& interrupts, Observer& observer)
      : options_(options),
        interrupts_(interrupts),
        observer_(observer),
        triggers_(options.triggers, MonotonicNs()),
        monitor_(options, observer) {
    Follow(options.targets);
  }

  absl::StatusOr<bool> Run() {
    RETURN_IF_ERROR(monitor_.Start());
    const int64_t start_ns = MonotonicNs();
    for (bool over = false;
         !over && (options_.monitors() || paths_.size() < options_.snapshots.count);) {
      const int64_t until_ns = MonotonicNs() + std::min(kTickNs, options_.interval_ns);
      RETURN_IF_ERROR(poller_->Run(until_ns));
      RETURN_IF_ERROR(CheckRoom());
      const int64_t now_ns = MonotonicNs();
      over = options_.duration_ns && now_ns - start_ns >= *options_.duration_ns;
      const std::optional<Alarm> alarm = triggers_.Check(poller_->readings(), now_ns, over);
      WarnOnce();
      Show(now_ns);
      if (interrupts_ > 0 || !observer_.listening()) break;
      if (alarm && (over || now_ns >= next_alarm_ns_)) Answer(*alarm);
      if (options_.monitors()) monitor_.Advance(*poller_);
      if (!over) FindHostsAgain(now_ns);
    }
    monitor_.Finish();
    if (!heard_) {
      return absl::UnavailableError(poller_->missing_ranks().empty() ? "no worker answered"
                                                                     : poller_->missing_ranks());
    }
    const std::vector<std::string> losses = ListAbsent();
    observer_.OnLosses(losses);
    return complete_ && losses.empty();
  }

 private:
  void Follow(const Targets& targets) {
    addresses_ = targets.addresses;
    poller_ = std::make_unique<Poller>(
        PollOptions{targets, options_.interval_ns, options_.triggers.on_slow_step()});
  }

  void FindHostsAgain(int64_t now_ns) {
    if (!options_.find_targets) return;
    if (std::ranges::all_of(poller_->readings(), &Reading::answering)) whole_ns_ = now_ns;
    if (now_ns - whole_ns_ < kFindHostsNs) return;
    const absl::StatusOr<Targets> targets = options_.find_targets();
    if (targets.ok() && targets->addresses != addresses_) Follow(*targets);
    whole_ns_ = MonotonicNs();
  }

  void Answer(const Alarm& alarm) {
    if (!IsRoutine(alarm, *poller_, options_.targets)) {
      TakeSnapshot(alarm);
      // A job whose every step is slow must not spend weeks on snapshots that overlap.
      if (options_.monitors()) next_alarm_ns_ = MonotonicNs() + options_.last_ns;
    } else if (alarm.ongoing) {
      next_alarm_ns_ = MonotonicNs() + std::max(options_.interval_ns,
                                                kLeastRoundNs);  // It may yet outlast the routine.
    } else {
      triggers_.Dismiss();
    }
  }

  // A snapshot makes connections of its own. A lack of descriptors for them is reported at the
  // start, and not at the alarm.
  absl::Status CheckRoom() {
    if (poller_->searching()) return absl::OkStatus();
    const size_t workers = std::ranges::count_if(poller_->readings(), [](const Reading* reading) {
      return reading->answering() || reading->out_of_descriptors;
    });
    absl::Status room = CheckDescriptors((options_.triggers.any() ? 2 : 1) * workers);
    if (!std::exchange(checked_room_, true)) return room;
    // Workers that come later do not end a watch that may have run for days.
    if (!room.ok() && IsFirstWarning("descriptors"))
      observer_.OnWarning(std::string(room.message()));
    return absl::OkStatus();
  }

  std::vector<std::string> ListAbsent() const {
    std::vector<std::string> losses;
    trace::CaptureInfo info{.wanted_ranks = WantedRanks(options_.targets)};
    for (const Reading* reading : poller_->readings()) {
      if (reading->heard_ns != 0) {
        info.workers.push_back(reading->info);
      } else if (!reading->answering()) {
        losses.push_back(reading->info.address + ": it never answered");
      }
    }
    for (const std::string& ranks : {trace::DescribeMissingRanks(info), poller_->missing_ranks()}) {
      if (!ranks.empty()) losses.push_back(ranks);
    }
    return losses;
  }

  void Show(int64_t now_ns) {
    if (now_ns < show_ns_) return;
    std::vector<const Reading*> shown(poller_->readings().begin(), poller_->readings().end());
    // The first table waits a little for all of its rows.
    const bool awaiting = std::erase_if(shown, IsAwaited) > 0;
    if (shown.empty() || (awaiting && show_ns_ == 0)) return;
    show_ns_ = now_ns + options_.interval_ns;
    observer_.OnProgress(shown);
  }

  // Each kind of warning is given once, however many workers have it and for however long.
  bool IsFirstWarning(std::string_view kind) { return warned_.insert(kind).second; }

  void WarnOnce() {
    for (const Reading* reading : poller_->readings()) {
      const trace::WorkerInfo& worker = reading->info;
      if (!worker.message.empty() && IsFirstWarning(trace::StatusName(worker.status))) {
        observer_.OnWarning(absl::StrCat(worker.address, ": ", worker.message));
      }
      if (reading->heard_ns == 0) continue;
      heard_ = true;
      if (options_.triggers.any() && !worker.flight_recorder && IsFirstWarning("flight recorder")) {
        observer_.OnWarning(
            absl::StrCat("the flight recorder is off on ", worker.ShortLabel(),
                         ", so snapshots will hold its stacks and not its past; start the job with "
                         "PROFCTL_FLIGHT_RECORDER=1"));
      }
    }
    if (poller_->other_job() && IsFirstWarning("other job")) {
      observer_.OnWarning(absl::StrCat("found the job '", *poller_->other_job(),
                                       "', which is not being watched; --job chooses"));
    }
    if (!poller_->missing_ranks().empty() && !poller_->searching() &&
        IsFirstWarning("missing ranks")) {
      observer_.OnWarning(poller_->missing_ranks());
    }
    if (triggers_.missed_steps() > 0 && IsFirstWarning("missed steps")) {
      observer_.OnWarning(
          absl::StrCat("a worker took more than ", kMaxRecentSteps,
                       " steps between two answers, so a slow one among them can be missed"));
    }
  }

  // A snapshot that has been removed no longer counts.
  uint64_t BytesOfSnapshots() const {
    uint64_t total = 0;
    for (const std::string& path : paths_) {
      std::error_code gone;
      const uint64_t bytes = std::filesystem::file_size(path, gone);
      if (!gone) total += bytes;
    }
    return total;
  }

  void TakeSnapshot(const Alarm& alarm) {
    const int64_t needed_ns =
        MonotonicNs() - alarm.since_ns + kSnapshotLeadNs + options_.targets.timeout_ns;
    const CaptureOptions capture{
        .targets = poller_->targets(),
        .duration_ns = std::min(std::max(options_.last_ns, needed_ns), kMaxLastNs),
        .path = options_.new_path(),
        .mode = Mode::kSnapshot,
        .needs_past = alarm.kind == Alarm::Kind::kSlowStep,
        .earlier_bytes = BytesOfSnapshots()};
    CaptureResult result = Capture(capture, interrupts_, [](const CaptureProgress&) {});
    triggers_.Acknowledge(alarm, MonotonicNs());
    if (absl::IsCancelled(result.status)) {
      return observer_.OnWarning("interrupted before the snapshot was taken: " + alarm.reason);
    }
    absl::StatusOr<trace::CaptureReader> reader =
        result.status.ok() ? trace::CaptureReader::Open(capture.path) : result.status;
    absl::StatusOr<analysis::Summary> summary =
        reader.ok() ? analysis::Summarize(*reader) : reader.status();
    if (!summary.ok()) {
      summary = analysis::SummarizeFailure(std::move(result.workers),
                                           std::string(summary.status().message()));
    }
    if (result.status.ok()) {
      paths_.push_back(capture.path);
      monitor_.CountSnapshot();
    }
    if (options_.monitors()) paths_ = KeepNewestSnapshots(options_.snapshots);
    complete_ = complete_ && summary->losses.empty();
    observer_.OnSnapshot(alarm, *summary, result.status.ok() ? capture.path : "");
  }

  const WatchOptions& options_;
  const std::atomic<int>& interrupts_;
  Observer& observer_;
  Triggers triggers_;
  Monitor monitor_;
  std::vector<rpc::Address> addresses_;
  std::unique_ptr<Poller> poller_;
  int64_t whole_ns_ = MonotonicNs();  // When every worker last answered.
  int64_t next_alarm_ns_ = 0;
  std::set<std::string_view> warned_;
  int64_t show_ns_ = 0;
  std::vector<std::string> paths_;  // Of the snapshots so far.
  bool checked_room_ = false;
  bool heard_ = false;
  bool complete_ = true;
};

}  // namespace

absl::StatusOr<bool> Watch(const WatchOptions& options, const std::atomic<int>& interrupts,
                           Observer& observer) {
  return Session(options, interrupts, observer).Run();
}

}  // namespace profctl::client::watch
