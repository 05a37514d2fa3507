// The communicators that NCCL has told the plugin of, and the events that it is asked for. Launches
// are always reported, for progress and numbering. GPU times cost more, so they are asked for only
// while a source records.
//
// NCCL matches GPU times to operations by counts on the host and the device. If it waits for a time
// that the device never writes, its proxy thread spins and the communicator cannot be destroyed.
// These rules prevent that. The mask is the whole process's, so one communicator decides for all.
//
// - A CUDA graph keeps the mask with which it was captured, and a replay without GPU times advances
//   only the device's count. So from the first graph on, GPU times stay as they are, on or off.
//   Where graphs cannot be seen, that holds from the start.
// - A send to the rank itself advances only the device's count too. GPU times may then go off, but
//   never on.
// - A group's send and receive are fused, and must have one mask. NCCL reads it before it reports a
//   call, so it changes only at the end of a group, on the thread that ends it. That is not enough
//   once threads have been in groups at the same time, so with transfers it then stays as it is.
//
// Thread-safe. A launch takes a lock only when the mask may have to change.

#ifndef PROFCTL_AGENT_SOURCES_NCCL_COMMUNICATORS_H_
#define PROFCTL_AGENT_SOURCES_NCCL_COMMUNICATORS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/capture_info.h"

namespace profctl::agent::nccl {

// NCCL numbers each of these apart. The last stands for any that a later NCCL adds.
inline constexpr std::string_view kMilestoneNames[] = {
    "nccl:AllReduce", "nccl:AllGather", "nccl:ReduceScatter", "nccl:Broadcast", "nccl:Reduce",
    "nccl:AlltoAll",  "nccl:Gather",    "nccl:Scatter",       "nccl:Other"};
// The hang analysis takes a call with this prefix to return at once.
inline constexpr std::string_view kMilestonePrefix = "nccl:";

// The name of the group with NCCL's id `id`, which is the same on all members.
std::string GroupName(uint64_t id);

// The counts are relaxed, because NCCL orders the launches of one communicator.
struct Communicator {
  uint64_t id = 0;
  int32_t size = 0;
  int32_t rank = 0;
  int* mask = nullptr;          // NCCL's. Each copy of NCCL in the process has one.
  bool reports_graphs = false;  // NCCL does, from version 5.
  uint32_t number = 0;
  std::string progress_group;           // Empty if it is left out of the progress.
  std::atomic<bool> has_graph = false;  // One of its operations was captured into a CUDA graph.
  std::atomic<bool> has_transfers = false;
  std::atomic<bool> has_sent_to_itself = false;
  std::atomic<int64_t> collectives = 0;
  std::atomic<uint64_t> next_sequences[std::size(kMilestoneNames)] = {};
  std::vector<std::atomic<int64_t>> transfers;  // The receives from each peer, and then the sends.
};

// Throws if there is no memory. The result is valid until it is removed.
Communicator* AddCommunicator(uint64_t id, int32_t size, int32_t rank, int* mask,
                              bool reports_graphs);
void RemoveCommunicator(Communicator* communicator);

void SetRecording(bool recording);

// Only version 5 reports these.
void BeginGroupCall();
void EndGroupCall();

void NoteSendToItself(Communicator& communicator);

// Whether NCCL reports GPU times, and whether a source also takes this communicator's.
bool HasGpuTimes();
bool KeepsGpuTimes(const Communicator& communicator);

struct PluginState {
  bool loaded = false;  // NCCL has made a communicator with the plugin.
  // Each of these is true of some live communicator.
  bool has_graph = false;
  bool hides_graphs = false;
  bool has_sent_to_itself = false;
  bool has_concurrent_transfers = false;  // It has transfers, and threads' groups have overlapped.
};
PluginState ReadPluginState();

// Whether `collectives` has one that a framework marked on NCCL.
bool HasFrameworkMilestone(const std::vector<trace::Milestone>& collectives);

// Removes the plugin's milestones where a framework marks the same collectives, or where a graph
// hides them, since a capture would then take a running job for a stalled one.
void DropUnneededMilestones(std::vector<trace::Milestone>& collectives);

// The groups in the progress that may not be the whole job. NCCL does not say who is in them.
std::vector<std::string> GroupsOfUnknownMembers(int32_t world_size);

}  // namespace profctl::agent::nccl

#endif  // PROFCTL_AGENT_SOURCES_NCCL_COMMUNICATORS_H_
