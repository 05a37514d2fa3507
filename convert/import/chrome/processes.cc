#include "convert/import/chrome/processes.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "convert/import/chrome/numbers.h"
#include "convert/import/tensorflow/device_name.h"

namespace profctl::trace::chrome {
namespace {

constexpr size_t kMaxProcesses = 4096;
constexpr size_t kMaxTracks = 65'536;
constexpr size_t kMaxProcessTextBytes = 512;

std::string_view PlainId(std::string_view id, std::string& room) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (!std::ranges::all_of(id, is_digit)) {
    if (const std::optional<int64_t> number = ParseInteger(id)) return room = absl::StrCat(*number);
  }
  return id.substr(0, kMaxProcessTextBytes);
}

// Takes " (tid 7)" or the like off the end, as profctl's exports write it.
std::optional<int32_t> ConsumeNumber(std::string_view& name, std::string_view before) {
  const size_t at = name.rfind(before);
  if (at == std::string_view::npos || !name.ends_with(')')) return std::nullopt;
  const auto number = ParseRank(absl::StripSuffix(name.substr(at + before.size()), ")"));
  if (number) name = name.substr(0, at);
  return number;
}

void Identify(std::string_view id, std::string_view name, TraceWorker& worker) {
  worker.pid = ParseRank(id).value_or(0);
  const std::string numbered = absl::StrCat("pid ", id.empty() ? "0" : id);
  worker.name = name.empty() ? numbered : absl::StrCat(name, " ", numbered);
  const size_t host_at = name.rfind(" (");
  if (host_at == std::string_view::npos) return;
  if (const auto pid = ConsumeNumber(name, ", pid "); pid && host_at + 2 <= name.size()) {
    worker.pid = *pid;
    worker.host = name.substr(host_at + 2);
    worker.name = name.substr(0, host_at);
  }
}

}  // namespace

uint32_t Processes::Process(std::string_view pid) {
  pid = PlainId(pid, key_);
  if (const auto found = process_numbers_.find(pid); found != process_numbers_.end()) {
    return found->second;
  }
  if (processes_.size() == kMaxProcesses) {
    status_ =
        absl::OutOfRangeError(absl::StrCat("has more processes than the limit of ", kMaxProcesses));
    return 0;
  }
  processes_.push_back({std::string(pid)});
  return process_numbers_[pid] = processes_.size() - 1;
}

uint32_t Processes::FindRow(uint32_t process, Type type, uint64_t number, std::string_view label) {
  label = label.substr(0, kMaxProcessTextBytes);
  const uint64_t fixed[] = {(uint64_t{process} << 8) | static_cast<uint8_t>(type), number};
  key_.assign(reinterpret_cast<const char*>(fixed), sizeof fixed).append(label);
  if (const auto found = row_numbers_.find(key_); found != row_numbers_.end()) return found->second;
  if (rows_.size() == kMaxTracks) {
    status_ = absl::OutOfRangeError(
        absl::StrCat("has more threads and other tracks than the limit of ", kMaxTracks));
    return 0;
  }
  rows_.push_back({process, type, number, std::string(label)});
  return row_numbers_[key_] = rows_.size() - 1;
}

uint32_t Processes::Thread(uint32_t process, std::string_view tid) {
  std::string room;
  return FindRow(process, Type::kThread, 0, PlainId(tid, room));
}

uint32_t Processes::Beside(uint32_t thread, std::string_view label) {
  return FindRow(rows_[thread].process, Type::kBeside, thread, label);
}

uint32_t Processes::Lane(uint32_t process, std::string_view label) {
  return FindRow(process, Type::kLane, 0, label);
}

uint32_t Processes::Stream(uint32_t process, GpuStream stream) {
  return FindRow(process, Type::kStream, stream.TrackId(), "");
}

uint32_t Processes::WholeProcess(uint32_t process) {
  return FindRow(process, Type::kWholeProcess, kProcessTrack, "");
}

void Processes::NameProcess(uint32_t process, std::string_view name) {
  processes_[process].name = name = name.substr(0, kMaxProcessTextBytes);
  constexpr std::string_view kDeviceStarts[] = {"/job:", "/device:", "/host:", "/gpu:", "/cpu:"};
  const bool is_device =
      std::ranges::any_of(kDeviceStarts, [&](auto start) { return name.starts_with(start); }) &&
      (absl::ConsumeSuffix(&name, " Compute") || absl::ConsumeSuffix(&name, " Tensors"));
  if (!is_device || processes_[process].device) return;
  const DeviceName parsed = ParseDeviceName(name);
  const TimelineDevice& device = processes_[process].device.emplace(
      TimelineDevice{std::string(parsed.task), parsed.stream, parsed.copies, parsed.repeats});
  if (first_task_.empty()) first_task_ = device.task;
  if (device.stream && !device.repeats) streamed_.emplace(device.task, device.copies);
}

bool Processes::RepeatsStreams(uint32_t process) const {
  const std::optional<TimelineDevice>& device = DeviceOf(process);
  return device && device->repeats && streamed_.contains({device->task, device->copies});
}

void Processes::NameThread(uint32_t thread, std::string_view name) {
  rows_[thread].name = name.substr(0, kMaxProcessTextBytes);
}

void Processes::Cover(uint32_t track, int64_t start_ns, int64_t end_ns) {
  ProcessRow& process = processes_[rows_[track].process];
  process.start_ns = std::min(process.start_ns, start_ns);
  process.end_ns = std::max(process.end_ns, end_ns);
  if (rows_[track].type == Type::kThread) ++process.thread_events;
}

// Makes a worker of each task. As in a RunMetadata, its number is its rank unless another has it.
std::vector<TraceWorker> Processes::MakeTasks(std::span<ProcessRow* const> used) const {
  std::vector<TraceWorker> workers;
  std::map<std::string_view, uint32_t> worker_of_task;
  std::set<int32_t> ranks;
  bool ranks_repeat = false;
  for (ProcessRow* process : used) {
    const bool has_task = process->device && !process->device->task.empty();
    const std::string& task = has_task ? process->device->task : first_task_;
    const auto [entry, added] = worker_of_task.try_emplace(task, workers.size());
    process->worker = entry->second;
    if (!added) continue;
    TraceWorker& worker = workers.emplace_back(TraceWorker{task.empty() ? "localhost" : task});
    if (const int32_t rank = DescribeTask(task).rank; rank >= 0) {
      worker.rank = rank;
      ranks_repeat |= !ranks.insert(rank).second;
    }
  }
  if (ranks_repeat) {
    for (TraceWorker& worker : workers) worker.rank.reset();
  }
  return workers;
}

std::vector<TraceWorker> Processes::MakeWorkers(const Preamble& preamble,
                                                std::string_view file_name) {
  std::vector<ProcessRow*> used;
  std::set<int32_t> named_ranks;
  int64_t start_ns = kMaxTimeNs;
  for (ProcessRow& process : processes_) {
    const std::optional<int32_t> rank = FindRank(process.name);
    if (process.start_ns == kMaxTimeNs && (preamble.is_kineto || !rank)) continue;
    used.push_back(&process);
    if (rank) named_ranks.insert(*rank);
    start_ns = std::min(start_ns, process.start_ns);
  }
  if (start_ns == kMaxTimeNs) return {};
  // Kineto has a process for each device and some for its own marks. The first names the worker.
  std::ranges::sort(used, {}, [&](const ProcessRow* process) {
    const std::optional<int64_t> number = ParseInteger(process->id);
    return std::tuple(process->id.empty(), !number,
                      preamble.is_kineto ? ~process->thread_events : 0, number,
                      std::string_view(process->id));
  });
  const bool is_timeline =
      !preamble.is_kineto && std::ranges::any_of(used, [](const ProcessRow* process) {
        return process->device.has_value();
      });
  std::vector<TraceWorker> workers;
  if (is_timeline) workers = MakeTasks(used);
  std::map<int32_t, uint32_t> worker_of_rank;
  for (ProcessRow* process : used) {
    const std::optional<int32_t> rank = FindRank(process->name);
    const auto fresh = static_cast<uint32_t>(workers.size());
    if (!preamble.is_kineto && !is_timeline) {
      process->worker = process->id.empty() ? 0 : fresh;
    } else if (preamble.is_kineto && rank && named_ranks.size() > 1) {
      // Several ranks' traces were joined.
      process->worker = worker_of_rank.try_emplace(*rank, fresh).first->second;
    }
    if (process->worker == fresh) {
      workers.push_back({.host = preamble.host, .rank = rank});
      Identify(process->id, process->name, workers.back());
    }
    TraceWorker& worker = workers[process->worker];
    worker.start_ns = std::min(worker.start_ns, process->start_ns);
    worker.end_ns = std::max(worker.end_ns, process->end_ns);
  }
  for (TraceWorker& worker : workers) {
    if (worker.start_ns == kMaxTimeNs) worker.start_ns = worker.end_ns = start_ns;
  }
  if (workers.size() == 1) {
    std::optional<int32_t>& rank = workers[0].rank;
    if (preamble.rank) rank = preamble.rank;
    if (!rank) rank = FindRank(file_name);
  }
  return workers;
}

LooseTrack Processes::DescribeThread(const Row& row, const Preamble& preamble) {
  std::string_view name = row.name;
  if (preamble.is_export) {
    const uint32_t tid = ConsumeNumber(name, " (tid ").value_or(0);
    return {.tid = tid, .name = std::string(name)};
  }
  // A tid of 0 would make it a lane. Linux has none as high as these.
  constexpr uint32_t kMadeUp = 1 << 30;
  const int32_t tid = ParseRank(row.label).value_or(0);
  const auto hash = static_cast<uint32_t>(absl::ComputeCrc32c(row.label));
  return {.tid = tid != 0 ? tid : kMadeUp + (hash % kMadeUp),
          .name = std::string(name.empty() && tid == 0 ? row.label : name)};
}

std::vector<LooseTrack> Processes::MakeTracks(const Preamble& preamble, int64_t slack_ns) const {
  std::vector<LooseTrack> tracks;
  tracks.reserve(rows_.size());
  std::set<std::pair<uint32_t, uint64_t>> taken;
  for (const Row& row : rows_) {
    LooseTrack track{.name = row.label};
    if (row.type == Type::kThread) track = DescribeThread(row, preamble);
    if (row.type == Type::kBeside) {
      const Row& thread = rows_[row.number];
      track.name = absl::StrCat(thread.name.empty() ? thread.label : thread.name, ": ", row.label);
    }
    track.worker = processes_[row.process].worker;
    track.id = tracks.size() + 1;
    track.slack_ns = slack_ns;
    if (row.type == Type::kStream) {
      GpuStream stream = GpuStream::OfTrack(row.number);
      track.name = stream.TrackName();
      // Two processes of one worker may claim a stream.
      while (!taken.emplace(track.worker, stream.TrackId()).second) {
        stream.stream += (1U << 31) + (2 * tracks.size()) + 1;
      }
      track.id = stream.TrackId();
      track.nests = false;
      track.slack_ns = 0;
    } else if (row.type == Type::kWholeProcess && taken.emplace(track.worker, row.number).second) {
      track.id = kProcessTrack;
    }
    tracks.push_back(std::move(track));
  }
  return tracks;
}

}  // namespace profctl::trace::chrome
