// What the job model keeps of a capture: each worker's steps, collectives, waits and GPU work.
// Memory is bounded, so a long capture fills it, and the rest of that capture is only counted.

#ifndef PROFCTL_ANALYSIS_MODEL_RECORDS_H_
#define PROFCTL_ANALYSIS_MODEL_RECORDS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/model/span_roles.h"
#include "analysis/model/stacks.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/capture_info.h"
#include "trace/model/collective.h"
#include "trace/model/event.h"
#include "trace/model/wall_sample.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::analysis {

// The model tells names apart by so many bytes.
inline constexpr size_t kMaxNameBytes = 2048;
inline constexpr uint32_t kNoIndex = ~uint32_t{0};

struct Step {
  int64_t duration_ns() const { return end_ns - start_ns; }

  int64_t number;
  int64_t start_ns;
  int64_t end_ns;
};

// One series of collectives: a group's, or the transfers from one rank to another.
struct Channel {
  size_t members = 0;  // 0 where unknown.
  bool is_transfer = false;
  bool is_inferred = false;  // Nothing marks it, so nothing says that its time is transfer.
};

// One member's part in a collective.
struct Collective {
  enum class Form : uint8_t {
    kBlocking,  // The step's thread is inside it.
    kAsync,     // It runs beside the step's thread, which may wait for it.
    kQueued,    // The host only queues it, and its end is unknown.
    kOnGpu,     // It runs on the GPU, and the times are the GPU's.
  };

  int64_t call_ns = 0;
  int64_t start_ns = 0;  // When the other members could go on with it.
  int64_t end_ns = 0;
  int64_t sequence = 0;
  int64_t bytes = 0;  // Of its input, where known.
  // Of kAsync: the wait that ended with it, if the end is not negative.
  int64_t wait_start_ns = -1;
  int64_t wait_end_ns = -1;
  uint32_t channel = 0;
  uint32_t match = kNoIndex;   // The same for all members.
  uint32_t kernel = kNoIndex;  // Of kOnGpu: the GpuWork that carries it, if kernels were recorded.
  uint32_t tid = 0;
  uint16_t name = 0;
  trace::CollectiveType type;
  Form form = Form::kBlocking;
  bool sends : 1 = false;
  bool caller_waits : 1 = false;  // Of kAsync: the call returns only when it is complete.
  // Of kOnGpu: the GPU's other work waits for it from its start, and so does not overlap it.
  bool blocks_stream : 1 = false;
  bool has_call_time : 1 = false;
  bool has_sequence : 1 = false;
  bool cut_end : 1 = false;
};

struct Wait {
  enum class Type : uint8_t {
    kCollective,
    kDevice,        // Until earlier work on the device is finished.
    kLongOperator,  // An operator that may have waited for room in the device's launch queue.
    kSynchronize,   // A call into the GPU's runtime that waits for it.
    kLongCall,      // Another such call, which may have waited.
  };

  int64_t start_ns = 0;
  int64_t end_ns = 0;
  // A wait for several collectives is a record for each.
  int64_t sequence = 0;
  uint32_t channel = kNoIndex;
  uint32_t tid = 0;
  Type type = Type::kCollective;
};

struct GpuWork {
  enum class Type : uint8_t { kCompute, kCommunication, kCopy };

  int64_t call_ns;  // -1 where unknown.
  int64_t start_ns;
  int64_t end_ns;
  uint32_t stream;  // Counts from 0 in each worker.
  uint32_t tid;     // Of the call, or 0.
  uint16_t name;
  uint16_t launched_by;  // The step's name where unknown.
  Type type;
  bool cut_end;
};

struct NamedSpan {
  int64_t start_ns;
  int64_t end_ns;
  int64_t blocked_ns;  // -1 where unknown.
  uint32_t tid;
  uint16_t name;
};

struct WallSample {
  enum class Call : uint8_t { kUnknown, kFutex, kOther };  // The system call that it is in.

  // It is of the steps' own thread, and not of what that waits for.
  bool is_of_steps() const { return state <= trace::WallState::kWantsGil; }

  int64_t time_ns;
  uint32_t stack;  // In Records::stacks.
  uint32_t tid;
  trace::WallState state;
  Call call;
};

// How much a capture shows of a worker's GPU.
enum class GpuDetail : uint8_t {
  kUnused,
  kNothing,      // The process uses a GPU, and the capture has none of its time.
  kCollectives,  // Only the collectives' times, from the communication library.
  kKernels,
};

struct WorkerRecords {
  // Whether the thread takes the steps, or runs their phases where steps have a lane.
  bool TakesSteps(uint32_t tid) const {
    return tid != 0 && (step_tids.empty() || step_tids.contains(tid));
  }
  // The same, or it runs their backward passes while that thread waits.
  bool WorksOnSteps(uint32_t tid) const { return TakesSteps(tid) || backward_tids.contains(tid); }
  GpuDetail gpu_detail() const;
  // When its GPU finished work that was launched before the capture and is not in it, or 0. A host
  // may be several steps ahead. `gpu_work` must be in order of launch.
  int64_t UnseenBacklogEndNs() const;
  // The reasons for which its GPUs were slowed in most readings, as NVML's mask.
  uint64_t ThrottleReasons() const;

  std::vector<Step> steps;  // The whole ones.
  std::vector<Collective> collectives;
  std::vector<Wait> waits;
  std::vector<NamedSpan> data;
  std::vector<NamedSpan> checkpoints;
  // Of garbage, on any thread. They have a limit of their own, past which they are left out.
  std::vector<NamedSpan> collections;
  // So have these two. The samples are in order of time once the model is built.
  std::vector<NamedSpan> preemptions;
  std::vector<WallSample> wall_samples;
  std::vector<GpuWork> gpu_work;
  absl::flat_hash_set<uint32_t> step_tids;
  absl::flat_hash_set<uint32_t> backward_tids;
  bool steps_on_lane = false;
  bool uses_cuda = false;
  bool is_cgroup_throttled = false;
  bool has_gpu_collectives = false;
  bool shows_device_waits = false;  // It has operators or wait events, so none is hidden.
  bool has_guessed_calls = false;   // Collectives queued up, and did not say since when.
  int64_t longest_cut_step_ns = 0;
  uint64_t events = 0;
  int64_t steps_seen = 0;       // Those past the limit included.
  int64_t step_running_ns = 0;  // On a CPU, in those steps and in all phases, where that is known.
  int64_t phase_running_ns = 0;
  int64_t kept_until_ns = trace::kMaxTimeNs;  // Where the limit was reached.
  double loader_readings = 0;                 // Of kLoaderBusyCounter, and their sum.
  double loader_busy = 0;
  uint32_t throttle_readings = 0;
  std::array<uint32_t, 8> throttled_readings{};     // By the bit of the reason.
  absl::flat_hash_map<uint64_t, uint32_t> tids;     // By track.
  absl::flat_hash_map<uint64_t, uint32_t> streams;  // By track.
};

class Records {
 public:
  // The capture is divided into so many equal parts to count its steps.
  static constexpr size_t kPaceBuckets = 4096;

  explicit Records(const trace::CaptureInfo& info, std::vector<size_t> chosen = {});

  void Add(const trace::EventBatch& batch);
  // Takes what trace::GpuLaunches gives.
  void AddGpuWork(const trace::EventBatch& work, std::span<const trace::Launch> launches);

  // For those of a worker's communication kernels that only their order identifies.
  uint32_t KernelChannel(size_t worker);

  // For the transfers from one rank to another, whatever their group.
  uint32_t TransferChannel(size_t worker, int64_t sender, int64_t receiver);

  // Unknown also where the job has loaders of both kinds.
  Loader loader() const;

  uint16_t Intern(std::string_view name);
  const std::string& name(uint16_t id) const { return names_[id]; }
  int64_t bucket_ns() const { return (info.duration_ns / static_cast<int64_t>(kPaceBuckets)) + 1; }

  const trace::CaptureInfo& info;
  const std::vector<size_t> chosen;  // The workers that share the room. Empty means all.
  std::vector<WorkerRecords> workers;
  std::vector<Channel> channels;
  Stacks stacks;
  std::vector<uint64_t> pace;  // How many steps of all workers ended in each bucket.

 private:
  // Of all workers together. With the graph that is made of them, each takes about 200 MB.
  static constexpr size_t kMaxRecords = 800'000;
  static constexpr size_t kMaxGpuWork = 1'200'000;

  struct NameInfo {
    SpanRole role = SpanRole::kNone;
    trace::CollectiveType type;
    // Shorter events of this name say nothing to the model.
    int64_t least_ns = 0;
  };
  // By a hash of the job, the group and what else sets the series apart; then sender and receiver.
  using ChannelKey = std::tuple<size_t, int64_t, int64_t>;

  NameInfo Describe(const trace::Name& name, WorkerRecords& worker);
  bool HasRoom(WorkerRecords& worker, const trace::Event& event) const;
  void AddEvent(const trace::EventBatch& batch, const trace::Event& event);
  void AddStep(const trace::EventBatch& batch, const trace::Event& event);
  void AddPhase(const trace::EventBatch& batch, const trace::Event& event);
  void AddCollective(const trace::EventBatch& batch, const trace::Event& event);
  void AddInstant(const trace::EventBatch& batch, const trace::Event& event);
  void AddWait(const trace::EventBatch& batch, const trace::Event& event);
  uint32_t FindChannel(const ChannelKey& key);
  size_t sharers() const { return chosen.empty() ? workers.size() : chosen.size(); }

  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, uint16_t> name_ids_;
  absl::flat_hash_map<std::string, SpanRole> span_roles_;
  absl::flat_hash_map<ChannelKey, uint32_t> channel_ids_;
  std::vector<NameInfo> batch_names_;
  absl::flat_hash_set<Loader> loaders_;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_RECORDS_H_
