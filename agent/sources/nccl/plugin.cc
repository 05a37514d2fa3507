#include "agent/sources/nccl/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <exception>
#include <string_view>
#include <type_traits>

#include "agent/record/event_record.h"
#include "agent/record/progress.h"
#include "agent/record/this_thread.h"
#include "agent/sources/nccl/abi.h"
#include "agent/sources/nccl/communicators.h"
#include "agent/sources/nccl/runs.h"
#include "base/system_clock.h"
#include "preload/nccl_plugin.h"

namespace profctl::agent::nccl {
namespace {

constinit std::atomic<bool> job_chose_plugin = false;

// A handle is a number and never an address, so NCCL may use one late, twice or in another process.
// A launch's and a channel's is the run's number. A call's is its time, or one of these.
constexpr uint64_t kNoHandle = 0;
constexpr uint64_t kGraphHandle = 1;
// No time or run reaches this, so the end of a group can be told from any other.
constexpr uint64_t kGroupCallHandle = ~uint64_t{0};

uint64_t NumberOf(void* handle) { return reinterpret_cast<uintptr_t>(handle); }

std::string_view TextOf(const char* text) { return text != nullptr ? text : ""; }

// A type's name has its bits, as in ncclBfloat16 and ncclFloat8e4m3. NCCL calls ncclUint8 Unknown.
int64_t BytesOf(size_t count, const char* datatype) {
  const std::string_view name = TextOf(datatype);
  int64_t size = 1;
  if (name.ends_with("16")) size = 2;
  if (name.ends_with("32")) size = 4;
  if (name.ends_with("64")) size = 8;
  return static_cast<int64_t>(count * size);
}

std::string_view OperationOf(size_t function) {
  return kMilestoneNames[function].substr(kMilestonePrefix.size());
}

size_t FindFunction(std::string_view name) {
  size_t function = 0;
  while (function + 1 < std::size(kMilestoneNames) && OperationOf(function) != name) ++function;
  return function;
}

uint64_t StartCall(Communicator& communicator, bool graph_captured) {
  if (!graph_captured) return KeepsGpuTimes(communicator) ? MonotonicNs() : kNoHandle;
  communicator.has_graph = true;
  return kGraphHandle;
}

// `call` is the handle of the job's call. A launch has the mask of its call, so it is not timed if
// NCCL reported the call and got no handle.
bool IsTimed(const Communicator& communicator, uint64_t call) {
  return KeepsGpuTimes(communicator) && (call != kNoHandle || !communicator.reports_graphs);
}

// Where `call` is not a time, the launch stands for the call.
uint64_t StartRun(const Communicator& communicator, uint64_t call, Launch launch) {
  launch.group_id = communicator.id;
  launch.communicator = communicator.number;
  launch.group_size = communicator.size;
  launch.group_rank = communicator.rank;
  launch.called_ns = call > kGraphHandle ? static_cast<int64_t>(call) : MonotonicNs();
  return AddRun(launch);
}

// The progress numbers all of a group's collectives together, so that a mismatch shows.
void Advance(Communicator& communicator, size_t function, uint64_t sequence) {
  // Version 4 does not mark a graph's replays, which only some ranks report. They repeat a number.
  if (communicator.progress_group.empty() ||
      communicator.next_sequences[function].exchange(sequence + 1, std::memory_order_relaxed) ==
          sequence + 1) {
    return;
  }
  const int64_t number = communicator.collectives.fetch_add(1, std::memory_order_relaxed);
  ExitMilestone(EnterCollective(kMilestoneNames[function], ToText(communicator.progress_group),
                                Direction::kAll, -1, number)
                    .ticket);
}

template <typename Fields>
uint64_t StartCollective(Communicator& communicator, uint64_t call, const Fields& fields) {
  const size_t function = FindFunction(TextOf(fields.function));
  // Every replay of a graph is reported only if it has GPU times.
  if (call != kGraphHandle || HasGpuTimes()) Advance(communicator, function, fields.sequence);
  if (!IsTimed(communicator, call)) return kNoHandle;
  return StartRun(communicator, call,
                  {.operation = OperationOf(function),
                   .sequence = static_cast<int64_t>(fields.sequence),
                   .bytes = BytesOf(fields.count, fields.datatype),
                   .channels = fields.channels});
}

template <typename Fields>
uint64_t StartTransfer(Communicator& communicator, uint64_t call, const Fields& fields) {
  if (fields.peer == communicator.rank) NoteSendToItself(communicator);
  // Without GPU times, a replay is reported at one end of a transfer and perhaps not at the other.
  if (fields.peer < 0 || fields.peer >= communicator.size ||
      (call == kGraphHandle && !HasGpuTimes())) {
    return kNoHandle;
  }
  const bool sends = TextOf(fields.function) == "Send";
  const int64_t sequence =
      communicator.transfers[static_cast<size_t>(fields.peer) + (sends ? communicator.size : 0)]
          .fetch_add(1, std::memory_order_relaxed);
  if (!IsTimed(communicator, call)) return kNoHandle;
  return StartRun(communicator, call,
                  {.operation = sends ? "Send" : "Recv",
                   .peer = fields.peer,
                   .sequence = sequence,
                   .bytes = BytesOf(fields.count, fields.datatype),
                   .channels = fields.channels});
}

template <typename Type>
uint64_t HandleFor(Communicator* communicator, const Descriptor<Type>& event) {
  const uint64_t parent = NumberOf(event.parent);
  const uint64_t type = event.type;
  // A channel may report after its communicator is gone, so it does not touch that.
  if (type == kChannelEvent) {
    StartChannel(parent, event.channel.gpu_ns);
    return parent;
  }
  if (communicator == nullptr) return kNoHandle;
  const uint64_t call = std::is_same_v<Type, uint64_t> ? parent : kNoHandle;
  switch (type) {
    case kGroupCallEvent:
      BeginGroupCall();
      return kGroupCallHandle;
    case kCollectiveCallEvent:
      return StartCall(*communicator, event.collective_call.graph_captured);
    case kTransferCallEvent:
      communicator->has_transfers = true;
      return StartCall(*communicator, event.transfer_call.graph_captured);
    case kCollectiveEvent:
      return StartCollective(*communicator, call, event.collective);
    case kTransferEvent:
      return StartTransfer(*communicator, call, event.transfer);
    default:
      return kNoHandle;
  }
}

template <typename Type>
int StartEvent(void* context, void** handle, Descriptor<Type>* event) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): NCCL only hands it back.
  *handle = reinterpret_cast<void*>(HandleFor(static_cast<Communicator*>(context), *event));
  return kSuccess;
}

int StopEvent(void* handle) noexcept {
  if (NumberOf(handle) == kGroupCallHandle) EndGroupCall();
  return kSuccess;
}

int RecordState(void* handle, int state, StateArgs* args) noexcept {
  if (state == kChannelStopState && args != nullptr) EndChannel(NumberOf(handle), args->gpu_ns);
  return kSuccess;
}

// AMD's RCCL loads the same plugins, and its GPU times are not nanoseconds.
bool IsInRccl(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && TextOf(info.dli_fname).find("librccl") != std::string::npos;
}

// It never fails, since NCCL would then unload the plugin under its other communicators.
int Init(void** context, uint64_t id, int* mask, int size, int rank, bool reports_graphs) noexcept {
  *context = nullptr;
  if (size <= 0 || InForkedChild() || IsInRccl(mask)) return kSuccess;
  try {
    *context = AddCommunicator(id, size, rank, mask, reports_graphs);
  } catch (const std::exception&) {
    return kSuccess;  // The communicator's events are ignored.
  }
  return kSuccess;
}

int InitV4(void** context, int* mask, const char* /*name*/, uint64_t id, int /*nodes*/, int size,
           int rank, void* /*logger*/) noexcept {
  return Init(context, id, mask, size, rank, /*reports_graphs=*/false);
}

int InitV5(void** context, uint64_t id, int* mask, const char* /*name*/, int /*nodes*/, int size,
           int rank, void* /*logger*/) noexcept {
  return Init(context, id, mask, size, rank, /*reports_graphs=*/true);
}

int Finalize(void* context) noexcept {
  if (!InForkedChild()) RemoveCommunicator(static_cast<Communicator*>(context));
  return kSuccess;
}

// What NCCL must be given to find this copy of the agent.
const char* OwnPluginName() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(&job_chose_plugin, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  return object != nullptr && *object->l_name != '\0' ? object->l_name : "STATIC_PLUGIN";
}

}  // namespace

void InstallPlugin() {
  static constinit std::atomic<bool> installed = false;
  if (!installed.exchange(true)) job_chose_plugin = !preload::InstallNcclPlugin(OwnPluginName());
}

bool JobChosePlugin() { return job_chose_plugin; }

// They are weak, so that a program can link a plugin of its own beside the agent.
// NOLINTBEGIN(readability-identifier-naming): NCCL fixes the names.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] constinit ProfilerV4 ncclProfiler_v4 = {
    "profctl", InitV4, StartEvent<uint8_t>, StopEvent, RecordState, Finalize};
[[gnu::weak, gnu::visibility("default")]] constinit ProfilerV5 ncclProfiler_v5 = {
    "profctl", InitV5, StartEvent<uint64_t>, StopEvent, RecordState, Finalize};
}
// NOLINTEND(readability-identifier-naming)

}  // namespace profctl::agent::nccl
