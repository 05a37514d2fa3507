#include "agent/sources/nccl/nccl_source.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/os/proc_file.h"
#include "agent/record/progress.h"
#include "agent/sources/nccl/communicators.h"
#include "agent/sources/nccl/plugin.h"
#include "agent/sources/nccl/runs.h"
#include "base/hash_table.h"
#include "base/system_clock.h"
#include "trace/model/collective.h"

namespace profctl::agent {
namespace nccl {
namespace {

// Two crystals differ by at most 200 parts in a million.
constexpr int64_t kNsPerNsOfDrift = 5000;
// An offset that no report has matched for this long is given up, as after a clock was set.
constexpr int64_t kOffsetLifeNs = 10'000'000'000;
// Version 4 reports a launch just after it, so a kernel may start first. One that seems to start
// further ahead than a thread waits for a CPU has the times of another.
constexpr int64_t kMaxLeadNs = 50'000'000;

constexpr uint64_t kTrackBit = uint64_t{1} << 60;

// Follows how far MonotonicNs is ahead of one GPU's clock. Every report gives an upper bound, and
// the promptest comes some tens of microseconds after its event.
class GpuClock {
 public:
  void Add(int64_t max_offset_ns, int64_t now_ns) {
    if (!IsKnown(now_ns) || max_offset_ns <= OffsetNs(now_ns)) {
      offset_ns_ = max_offset_ns;
      measured_ns_ = now_ns;
    }
  }

  bool IsKnown(int64_t now_ns) const {
    return measured_ns_ != 0 && now_ns - measured_ns_ < kOffsetLifeNs;
  }
  int64_t OffsetNs(int64_t now_ns) const {
    return offset_ns_ + ((now_ns - measured_ns_) / kNsPerNsOfDrift);
  }

 private:
  int64_t offset_ns_ = 0;
  int64_t measured_ns_ = 0;
};

// Whether the process shows signs of NCCL other than the plugin's calls. The library alone is none,
// since frameworks load it in any case, unless the job has also chosen a plugin for it.
bool ShowsNccl() {
  bool found = HasFrameworkMilestone(ReadProgress().collectives);
  if (found) return true;
  ForEachLine("/proc/self/maps", [&found](std::string_view line) {
    found = found || absl::StrContains(line, "/dev/shm/nccl-") ||
            (JobChosePlugin() && absl::StrContains(line, "/libnccl.so"));
  });
  return found;
}

void AddSpanOf(const Run& run, int64_t offset_ns, SourceSink& sink) {
  const Launch& launch = run.launch;
  const int64_t start_ns = run.gpu_start_ns + offset_ns;
  const std::string group = GroupName(launch.group_id);
  std::string args;
  const auto add = [&args](std::string_view key, int64_t value) {
    AppendArg(args, trace::Arg{key, value});
  };
  AppendArg(args, trace::Arg{trace::kGroupArg, std::string_view(group)});
  add(trace::kSequenceArg, launch.sequence);
  add(trace::kGroupSizeArg, launch.group_size);
  add(trace::kBytesArg, launch.bytes);
  add(trace::kQueuedArg, std::max<int64_t>(start_ns - launch.called_ns, 0));
  if (launch.peer >= 0) {
    add(trace::kPeerArg, launch.peer);
    add(trace::kGroupRankArg, launch.group_rank);
  }
  sink.AddSpan({kTrackBit | launch.communicator, 0, group}, start_ns, run.gpu_end_ns + offset_ns,
               {trace::Kind::kGpuCollective, launch.operation}, trace::Args(args));
}

// Why GPU times are off and must stay so, or nothing.
std::string_view WhyNoGpuTimes(const PluginState& state) {
  if (HasGpuTimes()) return "";
  if (state.has_sent_to_itself) {
    return "NCCL cannot time them safely once a rank has sent to itself, as in an all-to-all; "
           "capture with --gpu";
  }
  if (state.has_graph) return "a CUDA graph holds some, and hides them; capture with --gpu";
  if (state.has_concurrent_transfers) {
    return "it is not safe to start timing them in a job that sends while several threads call "
           "NCCL; start the job with the flight recorder on, or capture with --gpu";
  }
  if (state.hides_graphs) {
    return "NCCL 2.27 does not report CUDA graphs, so it is not safe to start timing them in a "
           "running job; use NCCL 2.28 or later, start the job with the flight recorder on, or "
           "capture with --gpu";
  }
  return "";
}

class NcclSource final : public Source {
 public:
  NcclSource() {
    DiscardRuns();
    SetRecording(true);
    LookForNccl();
  }
  ~NcclSource() override { SetRecording(false); }

  void Collect(const SourcePass& pass, SourceSink& sink) override {
    if (pass.closing) LookForNccl();
    const TakenRuns taken = TakeRuns();
    sink.CountDropped(taken.without_room);
    without_times_ += taken.without_times;
    const int64_t now_ns = MonotonicNs();
    for (const Run& run : taken.finished) {
      clocks_[run.launch.communicator].Add(run.max_offset_ns, now_ns);
    }
    for (const Run& run : taken.finished) {
      const int64_t offset_ns = clocks_[run.launch.communicator].OffsetNs(now_ns);
      if (run.gpu_end_ns < run.gpu_start_ns ||
          run.gpu_start_ns + offset_ns < run.launch.called_ns - kMaxLeadNs) {
        ++without_times_;
      } else {
        AddSpanOf(run, offset_ns, sink);
      }
    }
    std::erase_if(clocks_, [now_ns](const auto& each) { return !each.second.IsKnown(now_ns); });
  }

  bool applies() const override { return shows_nccl_ || ReadPluginState().loaded; }

  std::string method() const override {
    const PluginState state = ReadPluginState();
    return state.loaded && WhyNoGpuTimes(state).empty() ? "plugin" : "none";
  }

  std::string note() const override {
    const PluginState state = ReadPluginState();
    if (!state.loaded) {
      return JobChosePlugin()
                 ? "collectives have no GPU times, because the job chooses NCCL's one profiler "
                   "plugin itself; run it without that setting or plugin, or capture with --gpu"
                 : "collectives have no GPU times, because NCCL has not loaded profctl's plugin; "
                   "that needs NCCL 2.27 or later, and serving before the first communicator is "
                   "made; or capture with --gpu";
    }
    if (const std::string_view why = WhyNoGpuTimes(state); !why.empty()) {
      return absl::StrCat("collectives have no GPU times, because ", why);
    }
    std::vector<std::string> notes;
    if (state.has_graph) {
      notes.emplace_back(
          "a CUDA graph was captured while profctl recorded, so NCCL goes on timing collectives "
          "between captures too");
    }
    if (state.has_sent_to_itself) {
      notes.emplace_back(
          "a communicator has no GPU times once it has sent to itself, as in an all-to-all; "
          "capture with --gpu to see them");
    }
    if (without_times_ > 0) {
      notes.push_back(absl::StrCat("NCCL gave no usable GPU times for ", without_times_,
                                   " collectives; capture with --gpu to see them"));
    }
    return absl::StrJoin(notes, "; ");
  }

 private:
  void LookForNccl() { shows_nccl_ = applies() || ShowsNccl(); }

  HashMap<uint32_t, GpuClock> clocks_;  // By communicator, since each has one GPU.
  uint64_t without_times_ = 0;
  bool shows_nccl_ = false;
};

}  // namespace
}  // namespace nccl

absl::StatusOr<std::unique_ptr<Source>> StartNccl(const SourceOptions& /*options*/) {
  return std::make_unique<nccl::NcclSource>();
}

}  // namespace profctl::agent
