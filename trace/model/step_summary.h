// The few numbers that a worker keeps of each step, whether or not anything records, and their
// encoding. docs/reference/protocol.md describes that. Times are on the worker's clock.

#ifndef PROFCTL_TRACE_MODEL_STEP_SUMMARY_H_
#define PROFCTL_TRACE_MODEL_STEP_SUMMARY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace profctl::trace {

inline constexpr size_t kMaxSummaryParts = 24;
inline constexpr size_t kMaxStepSummaries = 1024;
inline constexpr size_t kMaxSummaryTransfers = 128;

// Each moment of the steps' thread belongs to one part.
struct SummaryPart {
  // The values are part of the encoding.
  enum class Kind : uint8_t {
    kRest,
    kPhase,      // An outermost one.
    kBefore,     // The time outside phases that leads up to the phase of this name.
    kGroupWait,  // For collectives of the group of this name.
    kOtherWait,  // For sends, receives, and collectives whose group is unknown.
    kDeviceWait,
  };

  bool is_wait() const { return kind >= Kind::kGroupWait; }

  Kind kind = Kind::kRest;
  std::string name;
};

struct PartTimes {
  int64_t ns = 0;
  // These two include the waits inside a phase, and are 0 for the waits themselves.
  int64_t running_ns = 0;
  int64_t preempted_ns = 0;  // An estimate, from the numbers of context switches.
};

// From one step's entry to the next one's.
struct StepSummary {
  static constexpr int64_t kHasSplit = 1;  // Its parts have running and preempted times.
  static constexpr int64_t kRecorded = 2;  // A capture or the flight recorder slowed it.

  int64_t number = 0;
  int64_t start_ns = 0;
  int64_t ns = 0;
  int64_t flags = 0;
  int64_t collection_ns = 0;  // Of garbage, on any thread.
  int64_t collectives = 0;    // Sends and receives included.
  int64_t collective_ns = 0;  // How long those of whole groups ran, on any thread.
  std::array<PartTimes, kMaxSummaryParts> parts{};
};

struct SummaryTransfer {
  int32_t peer = 0;
  bool sends = false;
};

// What is known of the GPUs that a process uses.
struct GpuState {
  enum class Use : uint8_t { kNone, kPending, kUsed };

  Use use = Use::kNone;  // kPending: CUDA's driver is loaded, and has yet to answer.
  uint64_t throttle_reasons = 0;
  uint64_t utilization_percent = 0;  // These two are the lowest of any GPU, or 0.
  uint64_t sm_clock_mhz = 0;
};

struct StepSummaries {
  int64_t WaitNs(const StepSummary& step) const;

  std::vector<SummaryPart> parts;
  std::vector<SummaryTransfer> transfers;  // The first ones of the last whole step, in order.
  size_t last_phase = 0;  // The part of the phase that the thread entered last, or 0.
  bool is_in_phase = false;
  int64_t phase_age_ns = 0;  // Since it entered that phase, or else left it.
  GpuState gpu;
  std::vector<StepSummary> steps;  // Oldest first.
};

// Consecutive steps, merged.
struct StepRun {
  int64_t number = 0;  // These two are the first step's.
  int64_t start_ns = 0;
  int64_t steps = 0;
  int64_t recorded_steps = 0;
  int64_t ns = 0;
  int64_t own_ns = 0;  // Outside waits.
  int64_t longest_ns = 0;
  int64_t longest_number = 0;
};
// Oldest first. The newest runs have one step each.
using StepHistory = std::vector<StepRun>;

StepRun RunOf(const StepSummary& step, int64_t wait_ns);
void Merge(const StepRun& next, StepRun& run);

std::string Encode(const StepSummaries& summaries);
std::string Encode(const StepHistory& history);

// These refuse bytes that no agent would send. So times are in order, parts add up to their step,
// and sums over a year cannot overflow. A decoder reuses the memory of `summaries`.
bool Decode(std::string_view bytes, StepSummaries& summaries);
std::optional<StepHistory> DecodeHistory(std::string_view bytes);

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_STEP_SUMMARY_H_
