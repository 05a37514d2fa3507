// Everything that a capture file says apart from its events.

#ifndef PROFCTL_TRACE_MODEL_CAPTURE_INFO_H_
#define PROFCTL_TRACE_MODEL_CAPTURE_INFO_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/rank_list.h"
#include "trace/model/thread_state.h"

namespace profctl::trace {

// The values are those of v1::WorkerRecord::Status.
enum class WorkerStatus : uint8_t {
  kOk = 1,
  kUnreachable,
  kTimeout,
  kBusy,
  kUnauthenticated,
  kLost,
  kIncompatible,
};

// "ok", "unreachable" and so on.
std::string_view StatusName(WorkerStatus status);

struct Dropped {
  uint64_t buffers_full = 0;
  uint64_t too_deep = 0;
  uint64_t slow_reader = 0;
  uint64_t gpu = 0;
  uint64_t out_of_order = 0;

  uint64_t total() const { return buffers_full + too_deep + slow_reader + gpu + out_of_order; }
  bool operator==(const Dropped&) const = default;
  Dropped operator+(const Dropped& other) const;
  Dropped operator-(const Dropped& other) const;
};

// The step or collective that a worker had entered last when it was asked.
struct Milestone {
  int64_t number = 0;
  std::string name;
  std::string group;
  int32_t peer = -1;
  int64_t age_ns = 0;  // The time since it was entered.
  bool inside = false;
  int64_t exit_age_ns = 0;  // The time since it was left, unless the worker is inside.
  // From one entry to the next, among the last 16 to 32 of its series.
  int64_t longest_interval_ns = 0;
};

struct Unavailable {
  std::string name;
  std::string reason;
};

struct SourceInfo {
  std::string name;
  std::string method;
  std::string note;    // Set where the method is a fallback.
  std::string device;  // The model of the GPU that it observes.
};

// The values are those of v1::WorkerRecord::Alignment.
enum class AlignedBy : uint8_t { kPings, kCollectives, kWallClock };
inline constexpr std::string_view kAlignedByNames[] = {"pings", "collectives", "wall_clock"};

// Corrected time is worker time minus offset_ns, which is given for the middle of the window.
struct ClockAlignment {
  int64_t offset_ns = 0;
  int64_t error_ns = 0;  // This is not a bound if only the wall clock aligns it.
  double drift_ppm = 0;
  AlignedBy by = AlignedBy::kPings;
};

// How a process was started. Each field is 0 or empty where it is unknown.
struct Origin {
  int32_t master_port = 0;
  std::string run;  // Names the `profctl run` that started it.
  int32_t parent_pid = 0;
};

// Text here came from the worker: escape it for wherever it is shown.
struct WorkerInfo {
  std::string address;
  WorkerStatus status = WorkerStatus::kOk;
  std::string message;  // For any status but kOk, the cause and the next step.

  std::string host;
  int32_t pid = 0;
  Origin origin;
  std::string job;  // Workers with the same one are one job. See trace/model/jobs.h.
  std::string role;
  int32_t rank = -1;  // -1 where unknown.
  int32_t world_size = -1;
  // The groups whose members were defined. Any other group is all workers.
  std::map<std::string, RankList> groups;
  std::optional<Milestone> step;
  std::vector<Milestone> collectives;  // The one entered last comes first.
  uint64_t steps_entered = 0;
  // From one step's entry to the next one's, oldest first. The last ends where `step` was entered.
  std::vector<int64_t> recent_step_ns;
  // These two are encoded as in trace/model/step_summary.h, and are empty where they are absent.
  std::string step_summaries;
  std::string step_history;
  int64_t clock_zero_ns = 0;  // Where the zero of the clock in those is, on the timeline.

  // Why the worker cannot use its certificate or token files as they now are. No file holds this.
  std::string reload_error;

  // Only a snapshot has `threads`, `flight_recorder` and `signal`.
  std::vector<ThreadState> threads;
  bool flight_recorder = false;
  bool exited = false;  // Its window ends because the process exited by itself.
  int32_t signal = 0;   // The signal that made it write a dump.

  bool recorded = false;  // It started recording, so the fields below mean something.
  int64_t start_ns = 0;   // Its window, on the capture's timeline.
  int64_t end_ns = 0;
  // Later than start_ns where a flight recorder has overwritten events. Before it, there are only
  // each thread's last ones.
  int64_t whole_from_ns = 0;
  uint32_t categories = 0;  // What it recorded.
  ClockAlignment clock;
  Dropped dropped;
  std::vector<Unavailable> unavailable;
  std::vector<SourceInfo> sources;
  // Reading the events fills in these two counts.
  uint64_t malformed_chunks = 0;
  uint64_t unknown_events = 0;  // Skipped, because a later version of profctl added their kinds.

  // "rank 2 (host1, pid 41)", or as much of that as is known.
  std::string Label() const;
  // "rank 2", or the address.
  std::string ShortLabel() const;
  // As CUDA names it, or empty.
  std::string_view GpuModel() const;
  // "in step 12 for 3.10 ms, in all_reduce #40 for 1.20 ms", or empty if it has marked nothing.
  std::string Position() const;
};

// The range includes both ends.
struct RankRange {
  int32_t first = 0;
  int32_t last = 0;

  bool Has(int32_t rank) const { return rank >= first && rank <= last; }
  bool operator==(const RankRange&) const = default;
};

// Times on the capture's timeline count from the earliest worker's start, and are never negative.
struct CaptureInfo {
  // Whether the workers' progress is from their windows' ends, and not from their starts.
  bool looks_back() const { return snapshot || only_summaries; }

  int64_t start_wall_ns = 0;  // The timeline's zero since the Unix epoch.
  int64_t duration_ns = 0;
  uint32_t categories = 0;   // What was asked for.
  uint32_t steps_asked = 0;  // 0 for a timed capture.
  uint32_t steps_kept = 0;
  bool interrupted = false;
  bool snapshot = false;
  bool only_summaries = false;  // It has step summaries, and no events.
  bool imported = false;        // It was made from other files.
  // The ranks that were asked for. Empty where each worker was named by its port.
  std::vector<RankRange> wanted_ranks;
  std::string damage;  // Where and how the file is cut or corrupt. Empty if it is whole.
  std::vector<WorkerInfo> workers;
  // A sentence for each name that turned out to stand for several jobs.
  std::vector<std::string> job_notes;
};

// For each job, the ranks that its world size promises and no worker has.
std::vector<int32_t> ListAbsentRanks(std::span<const WorkerInfo> workers);

// A sentence that names those of them that were asked for, which is a loss. Empty if there is none.
std::string DescribeMissingRanks(const CaptureInfo& info);

// The same for those that were not asked for, which is no loss.
std::string DescribeOtherRanks(const CaptureInfo& info);

// One sentence for each thing that the capture lacks, with what to do about it.
std::vector<std::string> ListLosses(const CaptureInfo& info);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_CAPTURE_INFO_H_
