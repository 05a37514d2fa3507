// Reads a RunMetadata's step_stats, so that an export gives the same nodes back.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "convert/import/tensorflow/conversion.h"
#include "convert/import/tensorflow/device_name.h"
#include "convert/import/tensorflow/fields.h"
#include "profctl/v1/run_metadata.pb.h"
#include "trace/model/gpu.h"
#include "trace/model/op_keys.h"
#include "trace/stats/durations.h"

namespace profctl::trace {
namespace {

using Node = v1::NodeExecStats;
using Device = v1::DeviceStepStats;

constexpr uint32_t kStepStats = v1::RunMetadata::kStepStatsFieldNumber;
constexpr uint32_t kDevStats = v1::StepStats::kDevStatsFieldNumber;

constexpr size_t kMaxNodes = 1 << 24;    // For one device.
constexpr size_t kMaxRecords = 1 << 23;  // For the whole file.
constexpr size_t kMaxNodeBytes = 4 << 20;
constexpr size_t kMaxDevices = 1 << 18;
constexpr size_t kMaxLabelBytes = 8 << 10;
// TensorFlow 2 writes scheduled times that are nowhere near.
constexpr int64_t kMaxQueuedNs = 3'600'000'000'000;

constexpr FieldShape kNodeShape[] = {{1, true}, {2},       {3},       {4},
                                     {5},       {6, true}, {7, true}, {8, true}};
constexpr FieldShape kDeviceShape[] = {{1, true}, {2, true, kNodeShape}, {3, true}};
constexpr FieldShape kStepShape[] = {{kDevStats, true, kDeviceShape}};
constexpr FieldShape kRunShape[] = {
    {kStepStats, true, kStepShape}, {2, true}, {3, true}, {5, true}};

// Older files have only microseconds. A time that is out of range stays out of range.
int64_t Ns(int64_t nanos, int64_t micros) {
  if (nanos != 0) return std::clamp(nanos, -kMaxTimeNs, kMaxTimeNs);
  return std::clamp(micros, (-kMaxTimeNs / 1000) - 1, (kMaxTimeNs / 1000) + 1) * 1000;
}

struct Timed {
  int64_t start_ns;
  int64_t end_ns;
  uint32_t offset;  // In its device's bytes.
  uint32_t size;
};

Timed ReadTimes(std::string_view node, std::string_view device) {
  const auto number = [node](uint32_t field) { return FindField(node, field).integer(); };
  const int64_t start_ns =
      Ns(number(Node::kAllStartNanosFieldNumber), number(Node::kAllStartMicrosFieldNumber));
  const int64_t duration_ns =
      Ns(number(Node::kAllEndRelNanosFieldNumber), number(Node::kAllEndRelMicrosFieldNumber));
  return {start_ns, start_ns + duration_ns, static_cast<uint32_t>(node.data() - device.data()),
          static_cast<uint32_t>(node.size())};
}

void AppendBlock(std::string& args, std::string_view key, const v1::AllocationDescription& block) {
  AppendArg(args, {key, std::string_view(block.allocator_name())});
  AppendArg(args, {kAddressArg, block.ptr()});
  AppendArg(args, {kBytesArg, block.requested_bytes()});
}

// "float32[64,128]", with "1:" in front where the slot is not the next.
std::string DescribeOutput(const v1::NodeOutput& output, int index) {
  constexpr int kReferenceTypes = 100;
  const v1::TensorDescription& tensor = output.tensor_description();
  const bool reference = tensor.dtype() > kReferenceTypes;
  const std::string type = absl::AsciiStrToLower(absl::StripPrefix(
      v1::DataType_Name(tensor.dtype() - (reference ? kReferenceTypes : 0)), "DATA_TYPE_"));
  const std::string dimensions = absl::StrJoin(
      tensor.shape().dim(), ",",
      [](std::string* out, const auto& dimension) { absl::StrAppend(out, dimension.size()); });
  return absl::StrCat(output.slot() == index ? "" : absl::StrCat(output.slot(), ":"),
                      ElementType(type), reference ? "_ref[" : "[",
                      tensor.shape().unknown_rank() ? "?" : dimensions, "]");
}

void AppendDetail(std::string& args, const Node& node, const Timed& times) {
  const int64_t op_start_ns = Ns(node.op_start_rel_nanos(), node.op_start_rel_micros());
  const int64_t op_end_ns = Ns(node.op_end_rel_nanos(), node.op_end_rel_micros());
  if (op_start_ns != 0 || op_end_ns != times.end_ns - times.start_ns) {
    AppendArg(args, {kComputeStartArg, op_start_ns});
    AppendArg(args, {kComputeEndArg, op_end_ns});
  }
  const int64_t scheduled_ns = Ns(node.scheduled_nanos(), node.scheduled_micros());
  if (scheduled_ns != 0 && std::abs(scheduled_ns - times.start_ns) < kMaxQueuedNs) {
    AppendArg(args, {kScheduledArg, scheduled_ns - times.start_ns});
  }
  for (int i = 0; i < node.output_size(); ++i) {
    AppendArg(args, {kOutputArg, DescribeOutput(node.output(i), i)});
    const v1::TensorDescription& tensor = node.output(i).tensor_description();
    if (tensor.has_allocation_description()) {
      AppendBlock(args, kOutputBlockArg, tensor.allocation_description());
    }
  }
  for (const auto& block : node.referenced_tensor()) AppendBlock(args, kReferenceArg, block);
  if (node.has_memory_stats()) {
    AppendArg(args, {kTemporaryBytesArg, node.memory_stats().temp_memory_size()});
    AppendArg(args, {kPersistentBytesArg, node.memory_stats().persistent_memory_size()});
  }
}

// profctl's own labels list a span's arguments, as "step = step(step=7)".
std::optional<std::string_view> InputOf(std::string_view label, std::string_view key) {
  const size_t open = label.rfind('(');
  if (open == std::string_view::npos || !label.ends_with(')')) return std::nullopt;
  for (std::string_view rest = label.substr(open + 1, label.size() - open - 2); !rest.empty();) {
    std::string_view input = rest.substr(0, rest.find(", "));
    rest.remove_prefix(std::min(rest.size(), input.size() + 2));
    if (absl::ConsumePrefix(&input, key) && absl::ConsumePrefix(&input, "=")) return input;
  }
  return std::nullopt;
}

Kind KindOnHost(const Node& node, std::string& args) {
  const auto add_number = [&](std::string_view key) {
    int64_t number = 0;
    if (!absl::SimpleAtoi(InputOf(node.timeline_label(), key).value_or(""), &number)) return false;
    AppendArg(args, {key, number});
    return true;
  };
  if (node.node_name() == kStepName && add_number(kStepArg)) return Kind::kStep;
  const std::optional<std::string_view> group = InputOf(node.timeline_label(), kGroupArg);
  if (!group || !add_number(kSequenceArg)) return Kind::kSpan;
  AppendArg(args, {kGroupArg, *group});
  add_number(kPeerArg);
  return Kind::kCollective;
}

class RunReader {
 public:
  explicit RunReader(Conversion& conversion) : conversion_(conversion) {}

  absl::Status Read(std::string_view message) {
    ListDevices(message);
    for (const Listed& device : devices_) {
      if (conversion_.status().ok()) ReadDevice(device);
    }
    RETURN_IF_ERROR(conversion_.status());
    if (conversion_.events() == 0) {
      return absl::DataLossError(
          whole_ ? "is a RunMetadata without timed nodes; run the step with trace_level=FULL_TRACE"
                 : "is cut or corrupt before its first node");
    }
    if (!whole_) conversion_.Lose("it is cut or corrupt, and was read up to there");
    AddAllocations();
    RankTasks();
    return conversion_.status();
  }

 private:
  struct Listed {
    std::string_view bytes;
    DeviceName name;
  };
  struct Lane {
    uint32_t track = 0;
    std::vector<int64_t> open_until_ns;
  };
  struct Allocation {
    int64_t time_ns;
    int64_t bytes;
    uint32_t block;
    uint32_t track;
    uint32_t allocator;
  };

  void ListDevices(std::string_view message) {
    Fields run(message);
    while (const Field* step = run.Next()) {
      if (step->number >= 2 && step->number <= 4) conversion_.Skip("graphs");
      if (step->number != kStepStats) continue;
      Fields fields(step->bytes);
      while (const Field* device = fields.Next()) {
        if (device->number != kDevStats) continue;
        if (devices_.size() == kMaxDevices) return conversion_.Exceed(kMaxDevices, "devices");
        devices_.push_back({device->bytes, ParseDeviceName(NameOf(device->bytes))});
        const DeviceName& name = devices_.back().name;
        if (first_task_.empty()) first_task_ = name.task;
        if (name.stream && !name.repeats) streamed_.insert({name.task, name.copies});
      }
      whole_ = whole_ && fields.whole();
    }
    whole_ = whole_ && run.whole();
  }

  std::string_view NameOf(std::string_view device) {
    for (Fields fields(device); const Field* field = fields.Next();) {
      if (field->number == Device::kDeviceFieldNumber) return field->bytes;
      if (!conversion_.Advance(field->bytes.size())) break;
    }
    return "";
  }

  void ReadDevice(const Listed& device) {
    std::vector<Timed> nodes;
    thread_names_.clear();
    Fields fields(device.bytes);
    while (const Field* field = fields.Next()) {
      if (!conversion_.Advance(field->bytes.size())) return;
      if (field->cut || !field->sized) continue;
      if (field->number == Device::kThreadNamesFieldNumber &&
          thread_names_.size() < Conversion::kMaxTracks) {
        thread_names_[FindField(field->bytes, 1).value] = FindField(field->bytes, 2).bytes;
      }
      if (field->number != Device::kNodeStatsFieldNumber) continue;
      if (nodes.size() == kMaxNodes) return conversion_.Exceed(kMaxNodes, "nodes on one device");
      const Timed times = ReadTimes(field->bytes, device.bytes);
      if (times.start_ns == 0) {
        conversion_.Skip("nodes without a time");
      } else if (!IsValidTime(times.start_ns) || !IsValidTime(times.end_ns + 1) ||
                 times.end_ns < times.start_ns) {
        conversion_.Drop("events with impossible times");
      } else {
        nodes.push_back(times);
      }
    }
    whole_ = whole_ && fields.whole();
    if (device.name.repeats && streamed_.contains({device.name.task, device.name.copies})) {
      return conversion_.Skip("nodes of stream:all and memcpy, which repeat the streams'",
                              nodes.size());
    }
    std::ranges::stable_sort(nodes, {},
                             [](const Timed& at) { return std::pair(at.start_ns, -at.end_ns); });
    lanes_.clear();
    for (const Timed& times : nodes) {
      if (!conversion_.Advance(times.size)) return;
      if (times.size <= kMaxNodeBytes &&
          node_.ParseFromString(device.bytes.substr(times.offset, times.size))) {
        AddNode(device.name, times);
      } else {
        conversion_.Drop("nodes that are malformed or over 4 MiB");
      }
    }
  }

  uint32_t WorkerOf(const DeviceName& device) {
    const std::string_view task = device.task.empty() ? first_task_ : device.task;
    const auto [entry, added] = workers_.try_emplace(task);
    if (added) entry->second = conversion_.AddWorker(DescribeTask(task));
    return entry->second;
  }

  uint32_t StreamTrack(const DeviceName& device, const GpuStream& stream) {
    const uint32_t worker = WorkerOf(device);
    const auto [entry, added] = streams_.try_emplace({worker, stream.TrackId()});
    if (added) {
      entry->second = conversion_.AddTrack(
          {.worker = worker, .id = stream.TrackId(), .name = stream.TrackName(), .nests = false});
    }
    return entry->second;
  }

  // The lanes are chosen here, so that a node's allocations are on the same one. Nodes with no
  // thread id ran on any thread, so one that lies within another is not a part of it.
  std::optional<uint32_t> ThreadTrack(const DeviceName& device, const Timed& times) {
    const uint32_t thread = node_.thread_id();
    std::vector<Lane>& lanes = lanes_[thread];
    for (size_t i = 0; i < kMaxLanes; ++i) {
      if (i == lanes.size()) {
        const auto named = thread_names_.find(thread);
        std::string name(named == thread_names_.end() ? device.unit : named->second);
        if (i > 0) absl::StrAppend(&name, " (", i + 1, ")");
        lanes.push_back({conversion_.AddTrack(
            {.worker = WorkerOf(device), .tid = i == 0 ? thread : 0, .name = std::move(name)})});
      }
      std::vector<int64_t>& open = lanes[i].open_until_ns;
      while (!open.empty() && open.back() <= times.start_ns) open.pop_back();
      if (open.empty() || (thread != 0 && times.end_ns <= open.back() && open.size() < kMaxDepth)) {
        open.push_back(times.end_ns);
        return lanes[i].track;
      }
    }
    return std::nullopt;
  }

  void AddNode(const DeviceName& device, Timed times) {
    args_.clear();
    Kind kind = Kind::kGpuKernel;
    if (device.stream) {
      const std::string name = absl::AsciiStrToLower(node_.node_name());
      const bool copy =
          device.copies || absl::StrContains(name, "memcpy") || absl::StrContains(name, "memset");
      if (copy) kind = Kind::kGpuCopy;
      AppendArg(args_, {kDeviceArg, int64_t{device.stream->device}});
      AppendArg(args_, {kStreamArg, int64_t{device.stream->stream}});
    } else {
      kind = KindOnHost(node_, args_);
    }
    const std::string_view label = node_.timeline_label();
    if (!label.empty() && label.size() <= kMaxLabelBytes) AppendArg(args_, {kLabelArg, label});
    if (label.size() > kMaxLabelBytes) conversion_.Skip("labels over 8 KiB");
    AppendDetail(args_, node_, times);
    if (node_.output_size() > 0) conversion_.AddCategory(kShapesCategory);
    // A span does not hold what happens at the very moment of its end.
    for (const v1::AllocatorMemoryUsed& use : node_.memory()) {
      for (const v1::AllocationRecord& record : use.allocation_records()) {
        const int64_t time_ns = std::max(Ns(0, record.alloc_micros()), times.start_ns);
        if (record.alloc_bytes() > 0 && time_ns == times.end_ns && time_ns % 1000 == 0) {
          ++times.end_ns;
        }
      }
    }
    const std::optional<uint32_t> track =
        device.stream ? StreamTrack(device, *device.stream) : ThreadTrack(device, times);
    if (!track) return conversion_.Drop("events that overlap too many others");
    conversion_.Add({*track, {kind, node_.node_name()}, Args(args_), times.start_ns, times.end_ns});
    for (const v1::AllocatorMemoryUsed& use : node_.memory()) {
      KeepRecords(use, WorkerOf(device), *track, times);
    }
  }

  // A free is filed under the node that allocated, whenever it came. Records have no addresses,
  // so each pair is given a number instead.
  void KeepRecords(const v1::AllocatorMemoryUsed& use, uint32_t worker, uint32_t track,
                   const Timed& node) {
    if (use.allocation_records().empty()) {
      return conversion_.Skip("memory totals without records", use.total_bytes() != 0 ? 1 : 0);
    }
    const auto [named, added] = allocator_ids_.try_emplace(
        {worker, use.allocator_name().substr(0, kMaxLabelBytes)}, allocators_.size());
    if (added) allocators_.push_back(named->first.second);
    if (allocators_.size() > kMaxDevices) return conversion_.Exceed(kMaxDevices, "allocators");
    std::multimap<int64_t, Allocation> held;  // By size.
    for (const v1::AllocationRecord& record : use.allocation_records()) {
      if (allocations_.size() == kMaxRecords) {
        return conversion_.Exceed(kMaxRecords, "allocation records");
      }
      Allocation made{Ns(0, record.alloc_micros()), std::max(record.alloc_bytes(), -kMaxTimeNs),
                      static_cast<uint32_t>(allocations_.size() + 1), track, named->second};
      if (made.bytes > 0) {
        made.time_ns =
            std::clamp(made.time_ns, node.start_ns, std::max(node.start_ns, node.end_ns - 1));
        if (made.time_ns / 1000 != record.alloc_micros()) {
          conversion_.Skip("times of allocations outside their nodes, which were moved inside");
        }
        held.emplace(made.bytes, made);
      } else if (const auto block = held.lower_bound(-made.bytes);
                 block != held.end() && block->first == -made.bytes) {
        made.time_ns = std::max(made.time_ns, block->second.time_ns);
        made.block = block->second.block;
        held.erase(block);
      }
      allocations_.push_back(made);
    }
  }

  void AddAllocations() {
    std::ranges::stable_sort(allocations_, {}, &Allocation::time_ns);
    std::vector<int64_t> in_use(allocators_.size());
    for (const Allocation& made : allocations_) {
      in_use[made.allocator] = SaturatingAdd(in_use[made.allocator], made.bytes);
      args_.clear();
      AppendArg(args_, {kBytesArg, made.bytes});
      AppendArg(args_, {kAddressArg, uint64_t{made.block}});
      AppendArg(args_, {kInUseArg, in_use[made.allocator]});
      conversion_.Add({made.track,
                       {Kind::kAllocation, allocators_[made.allocator]},
                       Args(args_),
                       made.time_ns,
                       made.time_ns});
    }
  }

  // Task numbers are ranks only if no two are the same, as they are in jobs "ps" and "worker".
  void RankTasks() {
    std::set<int32_t> ranks;
    for (const ConvertedWorker& worker : conversion_.workers()) {
      if (worker.rank < 0 || ranks.insert(worker.rank).second) continue;
      for (const auto& [task, index] : workers_) conversion_.worker(index).rank = -1;
      return;
    }
  }

  Conversion& conversion_;
  bool whole_ = true;
  std::vector<Listed> devices_;
  std::string_view first_task_;
  std::set<std::pair<std::string_view, bool>> streamed_;  // Tasks with kernels, or with copies.
  std::map<std::string_view, uint32_t> workers_;
  std::map<std::pair<uint32_t, uint64_t>, uint32_t> streams_;
  std::map<std::pair<uint32_t, std::string>, uint32_t> allocator_ids_;
  std::vector<std::string_view> allocators_;
  std::vector<Allocation> allocations_;
  // These belong to the device that is being read, and are keyed by thread id.
  absl::flat_hash_map<uint64_t, std::string_view> thread_names_;
  absl::flat_hash_map<uint32_t, std::vector<Lane>> lanes_;
  Node node_;
  std::string args_;
};

}  // namespace

bool BeginsRunMetadata(std::string_view leading) {
  if (!HasShape(leading, kRunShape)) return false;
  for (Fields devices(FindField(leading, kStepStats).bytes);
       const Field* device = devices.Next();) {
    if (device->number != kDevStats) continue;
    if (FindField(device->bytes, Device::kDeviceFieldNumber).bytes.starts_with('/')) return true;
    for (Fields nodes(device->bytes); const Field* node = nodes.Next();) {
      if (node->number == Device::kNodeStatsFieldNumber && node->sized &&
          ReadTimes(node->bytes, device->bytes).start_ns != 0) {
        return true;
      }
    }
  }
  return false;
}

absl::Status ReadRunMetadata(std::string_view message, Conversion& conversion) {
  return RunReader(conversion).Read(message);
}

}  // namespace profctl::trace
