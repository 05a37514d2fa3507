// The step and the collectives that this process entered last. They are kept whether or not
// anything records, so that ranks can be matched and a hang that began earlier is seen.
// Thread-safe; the job's threads never wait for a reader.

#ifndef PROFCTL_AGENT_RECORD_PROGRESS_H_
#define PROFCTL_AGENT_RECORD_PROGRESS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "profctl/c_api.h"
#include "trace/model/capture_info.h"

namespace profctl::agent {

struct Progress {
  std::optional<trace::Milestone> step;
  std::vector<trace::Milestone> collectives;  // The most recent first.
  uint64_t steps_entered = 0;
  std::vector<int64_t> recent_step_ns;  // As in trace::WorkerInfo.
};

inline constexpr size_t kMaxRecentSteps = 1024;

Progress ReadProgress(size_t recent_steps = 0);

// The thread that last entered a step or, in a job without steps, a collective. 0 if none has.
uint32_t LeadingThread();

enum class Direction : uint8_t { kAll, kSend, kReceive };

struct EnteredCollective {
  uint64_t ticket;
  profctl_arg args[3];  // The arguments for the collective's span.
  size_t count;
};

// These update the progress and record no span. Pass the ticket from an Enter to ExitMilestone.
uint64_t EnterStep(int64_t step);
EnteredCollective EnterCollective(std::string_view name, profctl_text group, Direction direction,
                                  int32_t peer, int64_t sequence);
// These three only add to the step's summary. Their tickets may be joined to a collective's by `|`.
// A null group is an unknown one.
uint64_t EnterPhase(std::string_view name);
uint64_t EnterWait(profctl_text group, Direction direction);
uint64_t EnterDeviceWait();
void ExitMilestone(uint64_t ticket);

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_RECORD_PROGRESS_H_
