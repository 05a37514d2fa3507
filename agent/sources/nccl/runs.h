// Holds each collective from its launch until its last channel has ended on the GPU. NCCL's threads
// write, without locks or allocation, and the drain's thread takes what has finished.

#ifndef PROFCTL_AGENT_SOURCES_NCCL_RUNS_H_
#define PROFCTL_AGENT_SOURCES_NCCL_RUNS_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace profctl::agent::nccl {

struct Launch {
  std::string_view operation;  // A literal.
  uint64_t group_id = 0;
  uint32_t communicator = 0;  // Unique in the process, which may hold several members of a group.
  int32_t group_size = 0;
  int32_t group_rank = 0;
  int32_t peer = -1;
  int64_t sequence = 0;
  int64_t bytes = 0;
  int64_t called_ns = 0;  // On MonotonicNs.
  uint32_t channels = 0;
};

struct Run {
  Launch launch;
  int64_t gpu_start_ns = 0;  // These two are on the GPU's clock.
  int64_t gpu_end_ns = 0;
  // MonotonicNs is at most this far ahead of that clock, since a report comes after its event.
  int64_t max_offset_ns = 0;
};

// Returns the run's number, or 0 if there is no room. The next two ignore a number that is unknown,
// or whose run has been taken.
uint64_t AddRun(const Launch& launch);
void StartChannel(uint64_t number, uint64_t gpu_ns);
void EndChannel(uint64_t number, uint64_t gpu_ns);

struct TakenRuns {
  std::vector<Run> finished;
  uint64_t without_room = 0;
  uint64_t without_times = 0;  // Thousands of later ones were launched, and these had not ended.
};

// Only one thread at a time may call these two.
TakenRuns TakeRuns();
void DiscardRuns();

}  // namespace profctl::agent::nccl

#endif  // PROFCTL_AGENT_SOURCES_NCCL_RUNS_H_
