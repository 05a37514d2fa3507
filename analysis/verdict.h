// Which workers hold a job up, why, and at what price. docs/concepts/blame.md gives the rules.

#ifndef PROFCTL_ANALYSIS_VERDICT_H_
#define PROFCTL_ANALYSIS_VERDICT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/advice.h"
#include "analysis/place.h"

namespace profctl::analysis {

enum class FindingKind : uint8_t {
  kStraggler,          // The same ranks, in most steps or in many.
  kRotatingStraggler,  // Now one rank, now another.
  kStall,              // A few steps that are far longer than the rest.
  kUnbalancedStage,    // One stage of a pipeline has more work than the others.
  kInputBound,         // Every rank waits for data.
  kHang,               // The job stands still. docs/guides/hang.md gives the rules.
  kSlowdown,           // Steps take longer than they used to, and no rank stands out.
};
enum class Cause : uint8_t {
  kCompute,
  kBlocked,
  kPreempted,
  kGc,
  kTransfer,
  kUnknown,
  kThrottled,
  kGil
};

// The words for them in JSON, in the same order.
inline constexpr std::string_view kFindingKindNames[] = {
    "straggler", "rotating_straggler", "stall", "unbalanced_stage", "input_bound", "hang",
    "slowdown"};
inline constexpr std::string_view kCauseNames[] = {"compute",  "blocked", "preempted", "gc",
                                                   "transfer", "unknown", "throttled", "gil"};

enum class HangKind : uint8_t {
  kMismatch,      // Ranks entered different collectives at the same number.
  kCycle,         // Ranks wait for each other.
  kUnresponsive,  // Ranks wait for one that is stopped, dead or not in the capture.
  kNeverArrived,  // Ranks wait for one that is doing something else.
  kInCollective,  // Every member has entered it, and it does not end.
  kStuck,         // A step does not end, and no collective is to blame.
  kLeftOut,       // Ranks wait, and those that may be to blame were not asked.
};
inline constexpr std::string_view kHangKindNames[] = {
    "mismatch", "cycle", "unresponsive", "never_arrived", "in_collective", "stuck", "left_out"};

struct Hang {
  HangKind kind = HangKind::kStuck;
  std::vector<int32_t> ranks;          // The culprits, of which some may have no worker.
  std::vector<int32_t> waiting_ranks;  // Those that they hold up, directly or through others.
  int64_t duration_ns = 0;
};

// When a finding began, by the workers' step summaries.
struct Onset {
  int64_t step = 0;
  int64_t ns = 0;  // On the timeline, where it may be negative.
  bool is_exact = false;
  bool is_oldest = false;  // The summaries reach back no further.
};

// Text here holds the job's names: escape it for wherever it is shown.
struct Finding {
  FindingKind kind = FindingKind::kStraggler;
  std::vector<size_t> workers;  // The culprits, as indices into CaptureInfo::workers, in order.
  std::string where;            // The deepest span that explains the gap, or "step".
  Cause cause = Cause::kUnknown;
  bool on_gpu = false;  // Its time is that of kernels or copies.
  Place place;
  // What the job would gain in each step, on average, once the findings with a larger excess are
  // fixed. So the costs add up to what fixing all would gain.
  int64_t cost_ns_per_step = 0;
  int64_t alone_ns = 0;         // What it would cost with nothing else slow.
  int64_t first_ns = 0;         // What fixing it would gain with nothing else fixed.
  bool is_lower_bound = false;  // Collectives hide some of the slow work.
  size_t steps = 0;             // How many of the judged steps it touches.
  // The time in `where` in such a step, and what is usual.
  int64_t there_ns = 0;
  int64_t elsewhere_ns = 0;
  size_t first_step = 0;  // These two are indices into Verdict::step_numbers.
  size_t worst_step = 0;
  std::optional<Onset> onset;
  // What its workers share, and few others do. Each may be empty.
  std::string host;
  std::string role;
  std::string sentence;
  std::optional<Hang> hang;  // For kHang, which has no cost and no steps.
};

// One worker's part in one step. The last three add up to its duration.
struct StepTimes {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t own_ns = 0;       // Not held up by a collective. A straggler has the most.
  int64_t waiting_ns = 0;   // In collectives, before the last member came.
  int64_t transfer_ns = 0;  // In collectives, after that.
};

// Where one worker's time went, from the start of the first judged step to the end of the last.
struct TimeUse {
  int64_t compute_ns = 0;  // Its own time in steps, less that for data.
  int64_t waiting_ns = 0;
  int64_t transfer_ns = 0;
  int64_t data_ns = 0;
  int64_t idle_ns = 0;  // Between steps.
};

struct WorkerSteps {
  std::vector<StepTimes> steps;  // One for each judged step, or none for a worker that is left out.
  TimeUse use;
  size_t peers = 0;  // Workers with the same number here are compared with each other.
};

struct Verdict {
  enum class Status : uint8_t {
    kUndecided,  // There is no finding, and the caveats say why one could hide.
    kHealthy,
    kSlow,  // There are findings.
    kHung,  // The first of them is a hang.
  };

  Status status = Status::kUndecided;
  std::vector<Finding> findings;     // Hangs, and then by cost, the largest first.
  std::vector<std::string> caveats;  // A sentence for each limit of the evidence.
  // Of the steps that are whole on every worker that takes steps.
  std::vector<int64_t> step_numbers;
  int64_t mean_step_ns = 0;
  // A step that crosses the capture's edge, if it is far longer than every whole one. Else 0.
  int64_t cut_step_ns = 0;
  // What a delay costs each step that is no finding only because healthy jobs have the like.
  int64_t noise_cost_ns = 0;
  size_t worst_step = 0;             // The first finding's, or else the longest.
  std::vector<WorkerSteps> workers;  // One for each of CaptureInfo::workers.
  // The share of the measured time by which a replay with no edit misses it.
  std::optional<double> replay_error;
  StepAccount account;
  // Workers that step summaries can neither blame nor clear.
  std::vector<size_t> suspects;
  std::string trend;  // A sentence on how the steps compare with the job's own past, or empty.
};

inline constexpr std::string_view kVerdictStatusNames[] = {"undecided", "healthy", "slow", "hung"};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_H_
