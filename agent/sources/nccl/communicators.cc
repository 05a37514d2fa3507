#include "agent/sources/nccl/communicators.h"

#include <algorithm>
#include <map>
#include <memory>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "agent/record/this_thread.h"
#include "agent/sources/nccl/abi.h"
#include "base/mutex.h"

namespace profctl::agent::nccl {
namespace {

constexpr std::string_view kGroupPrefix = "nccl-";
// The progress never forgets a group, so a job that keeps making communicators must not fill it.
constexpr size_t kMaxProgressGroups = 256;

// Relaxed: a launch that sees a change late is timed or not, and either is harmless.
constinit std::atomic<bool> has_gpu_times = false;
constinit std::atomic<bool> is_recording = false;

constinit std::atomic<bool> mask_may_change = false;
constinit std::atomic<int64_t> open_group_calls = 0;
constinit std::atomic<bool> groups_overlapped = false;

// The mutex is never held across a call into NCCL or CUDA.
struct Registry {
  PluginState State() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    PluginState state{.loaded = made > 0};
    for (const auto& each : live) {
      state.has_graph |= each->has_graph;
      state.hides_graphs |= !each->reports_graphs;
      state.has_concurrent_transfers |= each->has_transfers && groups_overlapped;
      state.has_sent_to_itself |= each->has_sent_to_itself;
    }
    return state;
  }

  void ChooseMask() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    mask_may_change = false;
    const PluginState state = State();
    if (!state.has_graph && !state.hides_graphs && !state.has_concurrent_transfers) {
      has_gpu_times.store(is_recording && !state.has_sent_to_itself, std::memory_order_relaxed);
    }
  }

  // Only a live communicator's mask is written, since NCCL may be unloaded after its last one.
  void WriteMasks() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const int mask = kCollectiveEvent | kTransferEvent | (HasGpuTimes() ? kChannelEvent : 0);
    for (const auto& each : live) __atomic_store_n(each->mask, mask, __ATOMIC_RELAXED);
  }

  Mutex mutex;
  std::vector<std::unique_ptr<Communicator>> live ABSL_GUARDED_BY(mutex);
  std::map<uint64_t, int32_t> progress_sizes ABSL_GUARDED_BY(mutex);  // By the groups' ids.
  uint32_t made ABSL_GUARDED_BY(mutex) = 0;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

bool IsPluginMilestone(const trace::Milestone& each) {
  return each.group.starts_with(kGroupPrefix) && std::ranges::count(kMilestoneNames, each.name) > 0;
}

}  // namespace

std::string GroupName(uint64_t id) {
  return absl::StrCat(kGroupPrefix, absl::Hex(id, absl::kZeroPad16));
}

Communicator* AddCommunicator(uint64_t id, int32_t size, int32_t rank, int* mask,
                              bool reports_graphs) {
  auto added = std::make_unique<Communicator>(id, size, rank, mask, reports_graphs);
  added->transfers = std::vector<std::atomic<int64_t>>(2 * static_cast<size_t>(size));
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  added->number = registry.made++;
  // Of the members that one process holds, the first speaks for it.
  if (registry.progress_sizes.size() < kMaxProgressGroups &&
      registry.progress_sizes.try_emplace(id, size).second) {
    added->progress_group = GroupName(id);
  }
  if (registry.live.empty()) {
    groups_overlapped = false;
    registry.ChooseMask();
  }
  registry.live.push_back(std::move(added));
  registry.WriteMasks();
  return registry.live.back().get();
}

void RemoveCommunicator(Communicator* communicator) {
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  std::erase_if(registry.live, [&](const auto& each) { return each.get() == communicator; });
  mask_may_change = true;
}

void SetRecording(bool recording) {
  is_recording = recording;
  mask_may_change = true;
}

void BeginGroupCall() {
  if (++open_group_calls > 1) groups_overlapped = true;
}

void EndGroupCall() {
  --open_group_calls;
  if (!mask_may_change || InForkedChild()) return;
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  if (open_group_calls > 0) return;
  registry.ChooseMask();
  registry.WriteMasks();
}

void NoteSendToItself(Communicator& communicator) {
  if (!communicator.has_sent_to_itself.exchange(true)) mask_may_change = true;
}

bool HasGpuTimes() { return has_gpu_times.load(std::memory_order_relaxed); }

bool KeepsGpuTimes(const Communicator& communicator) {
  return HasGpuTimes() && is_recording.load(std::memory_order_relaxed) &&
         !communicator.has_sent_to_itself;
}

PluginState ReadPluginState() {
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  return registry.State();
}

bool HasFrameworkMilestone(const std::vector<trace::Milestone>& collectives) {
  return std::ranges::any_of(collectives, [](const trace::Milestone& each) {
    return each.name.starts_with("nccl") && !IsPluginMilestone(each);
  });
}

void DropUnneededMilestones(std::vector<trace::Milestone>& collectives) {
  if (HasFrameworkMilestone(collectives) || (ReadPluginState().has_graph && !HasGpuTimes())) {
    std::erase_if(collectives, IsPluginMilestone);
  }
}

std::vector<std::string> GroupsOfUnknownMembers(int32_t world_size) {
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  std::vector<std::string> names;
  for (const auto& [id, size] : registry.progress_sizes) {
    if (size != world_size) names.push_back(GroupName(id));
  }
  return names;
}

}  // namespace profctl::agent::nccl
