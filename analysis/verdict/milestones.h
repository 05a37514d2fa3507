// What a verdict needs of every step: when it ran, its collectives, and its waits for data.

#ifndef PROFCTL_ANALYSIS_VERDICT_MILESTONES_H_
#define PROFCTL_ANALYSIS_VERDICT_MILESTONES_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::analysis {

// A verdict tells names apart by so many bytes.
inline constexpr size_t kMaxNameBytes = 2048;

struct Step {
  int64_t number;
  int64_t start_ns;
  int64_t end_ns;
};

// One series of collectives: a group's, or the transfers from one rank to another.
struct Channel {
  size_t members = 0;  // 0 where unknown.
  bool is_transfer = false;
  bool is_on_lane = false;
};

struct Collective {
  int64_t start_ns;
  int64_t end_ns;
  int64_t sequence;
  uint32_t channel;
  uint16_t name;
  bool overlaps : 1;  // The step's thread does not wait in it.
  bool sends : 1;
  bool is_on_lane : 1;
  bool has_call_time : 1;  // Its start is known to be when it was asked for.
  bool has_sequence : 1;
  bool is_kernel : 1;
  int64_t awaited_ns;  // Of a kernel: from when its GPU had nothing else to compute.
};

struct GpuWork {
  enum class Type : uint8_t { kCompute, kCommunication, kCopy };

  int64_t call_ns;  // -1 where unknown.
  int64_t start_ns;
  int64_t end_ns;
  uint16_t name;
  uint16_t launched_by;  // The step's name where unknown.
  Type type;
  bool cut_end;
};

struct DataSpan {
  int64_t start_ns;
  int64_t end_ns;
  int64_t blocked_ns;  // -1 where unknown.
  uint32_t track;      // The low bits of its id.
  uint16_t name;
};

struct WorkerMilestones {
  // Whether the track is that of the steps, or of their phases where steps have a lane.
  bool IsMain(uint64_t track) const {
    return main_tracks.empty() || main_tracks.contains(static_cast<uint32_t>(track));
  }

  std::vector<Step> steps;  // The whole ones.
  std::deque<Collective> collectives;
  std::deque<DataSpan> data;
  std::vector<GpuWork> gpu_work;
  std::vector<Step> host_steps;  // One for each of `steps`, where those were moved to the GPU.
  std::vector<int64_t> phase_ends_ns;
  absl::flat_hash_set<uint32_t> main_tracks;
  bool steps_on_lane = false;
  int64_t longest_cut_step_ns = 0;
  uint64_t events = 0;
  int64_t steps_seen = 0;       // Those that were let go included.
  int64_t step_running_ns = 0;  // On a CPU, in those steps and in all phases, where that is known.
  int64_t phase_running_ns = 0;
  int64_t kept_until_ns = trace::kMaxTimeNs;  // Where the limit was reached.
  int64_t kept_from_ns = 0;                   // In a snapshot, what came before made room.
};

class Milestones {
 public:
  explicit Milestones(const trace::CaptureInfo& info);

  void Add(const trace::EventBatch& batch);
  void AddGpuWork(const trace::EventBatch& work, std::span<const trace::Launch> launches);

  // For those of a worker's communication kernels that only their order identifies.
  uint32_t KernelChannel(size_t worker);

  uint16_t Intern(std::string_view name);
  const std::string& name(uint16_t id) const { return names_[id]; }

  const trace::CaptureInfo& info;
  std::vector<WorkerMilestones> workers;
  std::vector<Channel> channels;

 private:
  // Of all workers together. With what is made of them, they take about 150 MB.
  static constexpr size_t kMaxRecords = 800'000;
  static constexpr size_t kMaxGpuWork = 4'000'000;  // Another 128 MB.

  bool HasRoom(WorkerMilestones& worker, const trace::Event& event) const;
  void AddStep(const trace::Track& track, const trace::Event& event,
               WorkerMilestones& worker) const;
  bool IsData(std::string_view name);
  void AddCollective(const trace::EventBatch& batch, const trace::Event& event);

  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, uint16_t> name_ids_;
  absl::flat_hash_map<std::string, bool> data_names_;
  // By a hash of the job and the group, then sender and receiver.
  absl::flat_hash_map<std::tuple<size_t, int64_t, int64_t>, uint32_t> channel_ids_;
  absl::flat_hash_map<std::string, uint32_t> kernel_channels_;  // By job.
  std::vector<uint8_t> roles_;                                  // Of the current batch's names.
};

// Whether a span of this name gets a step's input, as "load_batch" and "DataLoader.next" do.
bool IsDataName(std::string_view name);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_MILESTONES_H_
