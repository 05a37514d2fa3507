#include "client/watch/triggers.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace profctl::client::watch {

Triggers::Triggers(const TriggerOptions& options, int64_t now_ns)
    : options_(options), began_before_ns_(now_ns), slow_before_ns_(now_ns) {}

std::optional<Alarm> Triggers::Check(Readings readings, int64_t now_ns, bool last_chance) {
  ++checks_;
  std::optional<Alarm> stall;
  bool in_slow_step = false;
  for (const Reading* reading : readings) {
    if (reading->heard_ns == 0) continue;
    History& history = histories_[reading->instance_id];
    history.check = checks_;
    if (reading->heard_ns > history.heard_ns) {
      if (options_.on_slow_step()) TakeSteps(*reading, history);
      const std::optional<int64_t> idle_ns = IdleNs(reading->info);
      if (idle_ns && (!history.moved_ns || *idle_ns <= reading->heard_ns - history.asked_ns)) {
        history.moved_ns = reading->asked_ns - *idle_ns;
        history.moved_by_ns = reading->heard_ns - *idle_ns;
      }
      history.asked_ns = reading->asked_ns;
      history.heard_ns = reading->heard_ns;
    }
    in_slow_step = in_slow_step || history.in_slow_step;
    std::optional<Alarm> found = FindStall(*reading, history);
    if (found && (!stall || found->since_ns < stall->since_ns)) stall = std::move(found);
  }
  absl::erase_if(histories_, [this](const auto& entry) { return entry.second.check != checks_; });

  if (stall && pending_) stall->since_ns = std::min(stall->since_ns, pending_->alarm.since_ns);
  if (stall || !pending_) return stall;
  if (in_slow_step && !last_chance && now_ns - pending_->noticed_ns < kStepGraceNs) {
    return std::nullopt;
  }
  pending_->alarm.ongoing = in_slow_step;
  return pending_->alarm;
}

void Triggers::Acknowledge(const Alarm& alarm, int64_t now_ns) {
  pending_.reset();
  slow_before_ns_ = now_ns;
  // Ranks that came later to the same wait have not been in it for long enough yet.
  if (alarm.ongoing) began_before_ns_ = now_ns;
  if (alarm.kind == Alarm::Kind::kStall) stall_acknowledged_ns_ = now_ns;
  for (auto& [instance, history] : histories_) history.in_slow_step = false;
}

void Triggers::TakeSteps(const Reading& reading, History& history) {
  const trace::WorkerInfo& worker = reading.info;
  if (!worker.step) return;
  std::span<const int64_t> times = worker.recent_step_ns;
  times = times.last(std::min<size_t>(times.size(), kMaxRecentSteps));
  const int64_t age_ns = Bounded(worker.step->age_ns);

  if (worker.steps_entered > history.steps_entered) {
    const bool known = history.steps_entered > 0;
    const uint64_t ended = worker.steps_entered - std::max<uint64_t>(history.steps_entered, 1);
    if (known && ended > times.size()) missed_steps_ += ended - times.size();
    // A worker gives only the last step's number, and a job may count as it likes.
    const auto number = static_cast<uint64_t>(worker.step->number);
    const bool consecutive = known && number - static_cast<uint64_t>(history.step_number) == ended;
    int64_t began_ns = reading.asked_ns - age_ns;
    const int64_t first_began_ns = std::exchange(history.step_began_ns, began_ns);
    for (size_t back = 1; back <= std::min<uint64_t>(ended, times.size()); ++back) {
      const size_t index = times.size() - back;
      Step step{.ns = Bounded(times[index])};
      began_ns -= step.ns;
      step.began_ns = known && back == ended ? first_began_ns : began_ns;
      if (consecutive) step.number = static_cast<int64_t>(number - back);
      CheckStep(reading, step, times.first(index));
    }
    history.steps_entered = worker.steps_entered;
    history.step_number = worker.step->number;
  }
  history.in_slow_step =
      worker.step->inside &&
      CheckStep(reading, {worker.step->number, history.step_began_ns, age_ns, true}, times);
}

bool Triggers::CheckStep(const Reading& reading, const Step& step,
                         std::span<const int64_t> earlier_ns) {
  const bool by_time = options_.slow_ns > 0;
  if (step.began_ns < began_before_ns_ || step.ns < (by_time ? options_.slow_ns : kJitterNs)) {
    return false;
  }
  const std::optional<int64_t> usual_ns = UsualStepNs(earlier_ns);
  if (!usual_ns) return false;
  const auto usual = static_cast<double>(*usual_ns);
  const double limit_ns = by_time ? static_cast<double>(options_.slow_ns)
                                  : std::max(usual * options_.slow_factor, usual + kJitterNs);
  if (static_cast<double>(step.ns) < limit_ns ||
      step.began_ns + static_cast<int64_t>(limit_ns) < slow_before_ns_) {
    return false;
  }

  if (!pending_) pending_ = Pending{{.since_ns = step.began_ns}, reading.heard_ns};
  pending_->alarm.since_ns = std::min(pending_->alarm.since_ns, step.began_ns);
  if (step.ns >= pending_->longest_ns) {
    pending_->longest_ns = step.ns;
    pending_->alarm.instance_id = reading.instance_id;
    pending_->alarm.usual_ns = *usual_ns;
    pending_->alarm.limit_ns = static_cast<int64_t>(limit_ns);
    pending_->alarm.reason =
        absl::StrCat(step.number ? absl::StrCat("step ", *step.number) : "a step",
                     step.running ? " has run for " : " took ", FormatDuration(step.ns), " on ",
                     reading.info.ShortLabel(), ", where ", FormatDuration(*usual_ns), " is usual");
  }
  return true;
}

std::optional<Alarm> Triggers::FindStall(const Reading& reading, const History& history) const {
  if (options_.stall_ns == 0 || !history.moved_ns ||
      (stall_acknowledged_ns_ && history.moved_by_ns <= *stall_acknowledged_ns_)) {
    return std::nullopt;
  }
  const bool silent = reading.silent_ns >= options_.stall_ns;
  const int64_t ns = silent ? reading.silent_ns : IdleNs(reading.info).value_or(0);
  if (ns < options_.stall_ns) return std::nullopt;
  return Alarm{Alarm::Kind::kStall,
               absl::StrCat(reading.info.ShortLabel(), " has not ",
                            silent ? "answered" : "advanced", " for ", FormatDuration(ns)),
               *history.moved_ns,
               /*ongoing=*/true,
               reading.instance_id,
               UsualStepNs(reading.info.recent_step_ns).value_or(0),
               options_.stall_ns};
}

}  // namespace profctl::client::watch
