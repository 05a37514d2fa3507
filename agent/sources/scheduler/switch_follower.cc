#include "agent/sources/scheduler/switch_follower.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/os/job_threads.h"
#include "agent/os/proc_file.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::agent {

absl::Status SwitchFollower::Open(size_t bytes, SourceSink& sink) {
  perf_event_attr attributes = SoftwareEvent(PERF_COUNT_SW_DUMMY);
  attributes.context_switch = 1;
  ASSIGN_OR_RETURN(PerfRing ring, PerfRing::Open(attributes, tid_, bytes));
  if (ring_.bytes() == 0 || Read(sink).lost) GuessState();
  ring_ = std::move(ring);
  return absl::OkStatus();
}

void SwitchFollower::GuessState() {
  known_ns_ = MonotonicNs();
  guessed_at_cpu_ns_ = ReadThreadCpuNs(tid_).value_or(-1);
  off_ = true;
  preempted_ = ReadThreadStatus(tid_).value_or(ThreadStatus{}).runnable;
}

bool SwitchFollower::CatchUpWithNewThread(int64_t earliest_ns) {
  char buffer[96];
  const std::string_view statistics =
      ReadProcFile(absl::StrCat("/proc/self/task/", tid_, "/schedstat").c_str(), buffer);
  if (NumberAt(statistics, 2) != 1U) return false;
  if (preempted_) return true;
  // It is not known when the thread blocked, but readers cut an interval at the start of its span.
  // So one that starts too early is wrong by no more than the time that the thread has run.
  constexpr int64_t kMaxErrorNs = 500'000;
  if (guessed_at_cpu_ns_ > kMaxErrorNs) return false;
  known_ns_ = earliest_ns;
  return true;
}

SwitchFollower::Reading SwitchFollower::Read(SourceSink& sink) {
  const size_t held = ring_.Read([&](const perf_event_header& header, std::string_view body) {
    if (header.type != PERF_RECORD_SWITCH) return;
    has_run_ = true;
    const int64_t time_ns = static_cast<int64_t>(TakeField(body)) + clock_offset_ns_;
    // Old and new rings overlap, so a record may come twice. The last one still gives the state.
    const bool out = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
    if (!out && off_) AddUntil(time_ns, sink);
    known_ns_ = std::max(known_ns_, time_ns);
    off_ = out;
    preempted_ = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0;
    guessed_at_cpu_ns_.reset();
  });
  // The kernel reports a loss only with a later record, so a full ring counts as a loss.
  constexpr size_t kRoomForARecord = 64;
  const Reading reading{.crowded = held > ring_.bytes() / 8,
                        .lost = held > 0 && held + kRoomForARecord > ring_.bytes()};
  if (reading.lost) GuessState();
  return reading;
}

void SwitchFollower::AddInProgress(int64_t now_ns, int64_t min_ns, SourceSink& sink) {
  if (!off_ || now_ns - known_ns_ < min_ns) return;
  if (guessed_at_cpu_ns_ && ReadThreadCpuNs(tid_) != guessed_at_cpu_ns_) return;
  AddUntil(now_ns, sink);
}

void SwitchFollower::AddUntil(int64_t end_ns, SourceSink& sink) {
  if (end_ns <= known_ns_) return;
  char args[64];
  const char* end = trace::PutArg(args, {trace::kDurationArg, end_ns - known_ns_});
  sink.AddToThread(tid_, end_ns,
                   {trace::Kind::kOffCpu, preempted_ ? trace::kPreemptedName : trace::kBlockedName},
                   trace::Args(std::string_view(args, end - args)));
  known_ns_ = end_ns;
}

}  // namespace profctl::agent
