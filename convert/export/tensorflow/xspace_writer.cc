#include "convert/export/tensorflow/xspace_writer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/encoding/wire.h"
#include "trace/model/gpu.h"

namespace profctl::trace {
namespace {

using xspace::Plane;

// Field numbers, from xspace.proto.
enum XSpace : uint8_t { kWarnings = 3, kHostnames = 4 };

// Time off the CPU is in the spans' stats, and a sample is nothing to draw on a line.
bool IsWritten(Kind kind) { return kind != Kind::kOffCpu && !IsNamedByStack(kind); }

void Identify(const WorkerInfo& worker, Plane& plane) {
  if (worker.rank >= 0) plane.AddStat({"rank", int64_t{worker.rank}});
  if (worker.world_size >= 0) plane.AddStat({"world_size", int64_t{worker.world_size}});
  plane.AddStat({"host", worker.host});
  plane.AddStat({"pid", int64_t{worker.pid}});
  if (!worker.job.empty()) plane.AddStat({"job", worker.job});
  if (!worker.role.empty()) plane.AddStat({"role", worker.role});
}

void DescribeRecording(const WorkerInfo& worker, Plane& plane) {
  plane.AddStat({"dropped", worker.dropped.total()});
  for (const SourceInfo& source : worker.sources) {
    const std::string how =
        absl::StrCat(source.method, source.note.empty() ? "" : ": ", source.note);
    plane.AddStat({absl::StrCat("source ", source.name), how});
  }
}

std::string TaskEnvironment(const CaptureInfo& info) {
  const auto start_ns = static_cast<uint64_t>(info.start_wall_ns);
  Plane plane;
  plane.SetName(0, "Task Environment");
  plane.AddStat({"profile_start_time", start_ns});
  plane.AddStat({"profile_stop_time", start_ns + info.duration_ns});
  std::string bytes(plane.size(), '\0');
  plane.Place(bytes.data());
  return bytes;
}

}  // namespace

// Finds the plane, line and name of a batch's events, once for each entry of the batch's tables.
class XSpaceWriter::Lookup {
 public:
  Lookup(Worker& worker, const EventBatch& batch)
      : worker_(worker), batch_(batch), lines_(batch.tracks.size()), names_(batch.names.size()) {}

  Plane& PlaneOf(const Event& event) {
    const uint64_t id = batch_.tracks[event.track].id;
    return GpuStream::IsTrack(id) ? worker_.gpus[GpuStream::OfTrack(id).device] : worker_.threads;
  }

  Plane::Line& LineOf(Plane& plane, const Event& event) {
    Plane::Line*& line = lines_[event.track];
    if (line != nullptr) return *line;
    const Track& track = batch_.tracks[event.track];
    const bool on_gpu = GpuStream::IsTrack(track.id);
    const uint32_t id = on_gpu ? GpuStream::OfTrack(track.id).stream : track.tid;
    line = &plane.FindLine(
        track.id, id, [&] { return on_gpu ? absl::StrCat("Stream #", id) : TrackLabel(track); });
    return *line;
  }

  uint64_t NameOf(Plane& plane, const Event& event) {
    auto& [known_in, id] = names_[event.name];
    if (std::exchange(known_in, &plane) != &plane) id = plane.FindName(batch_.names[event.name]);
    return id;
  }

 private:
  Worker& worker_;
  const EventBatch& batch_;
  std::vector<Plane::Line*> lines_;
  std::vector<std::pair<const Plane*, uint64_t>> names_;
};

void XSpaceWriter::Measure(const EventBatch& batch) {
  Worker& worker = workers_[batch.worker];
  Lookup lookup(worker, batch);
  for (const Event& event : batch.events) {
    const Kind kind = batch.names[event.name].kind;
    if (!IsWritten(kind)) continue;
    if (footprint_ >= max_bytes_) {
      ++left_out_;
      continue;
    }
    Plane& plane = lookup.PlaneOf(event);
    const uint64_t before = plane.footprint();
    Plane::Line& line = lookup.LineOf(plane, event);
    plane.Measure(line, lookup.NameOf(plane, event), kind, event);
    footprint_ += plane.footprint() - before;
    ++worker.unwritten;
    ++kept_;
  }
}

// TensorFlow's converter shows the first plane that is named exactly /host:CPU, and then either
// the /device:GPU: planes or, only where there are none, the /device:CUSTOM: ones. So several
// workers' threads must pass for devices, of the sort that is shown.
uint64_t XSpaceWriter::Plan(const CaptureInfo& info, std::span<const size_t> workers,
                            std::vector<std::string> warnings) {
  const bool alone = workers.size() == 1;
  const bool any_gpu =
      std::ranges::any_of(workers, [this](size_t index) { return !workers_[index].gpus.empty(); });
  int64_t next_id = 0;
  std::set<std::string_view> hosts;
  tail_ = TaskEnvironment(info);
  for (const size_t index : workers) {
    const WorkerInfo& about = info.workers[index];
    Worker& worker = workers_[index];
    const auto name_device = [&](Plane& plane, std::string_view suffix) {
      plane.SetName(next_id, absl::StrCat("/device:", any_gpu ? "GPU:" : "CUSTOM:", next_id, " ",
                                          about.Label(), suffix));
      ++next_id;
    };
    if (alone) {
      worker.threads.SetName(0, "/host:CPU");
    } else {
      name_device(worker.threads, any_gpu ? " threads" : "");
    }
    Identify(about, worker.threads);
    DescribeRecording(about, worker.threads);
    planes_.push_back(&worker.threads);
    for (auto& [device, plane] : worker.gpus) {
      if (alone) {
        plane.SetName(device, absl::StrCat("/device:GPU:", device));
      } else {
        name_device(plane, absl::StrCat(" GPU ", device));
      }
      Identify(about, plane);
      plane.AddStat({kDeviceArg, int64_t{device}});
      planes_.push_back(&plane);
    }
    if (!about.host.empty() && hosts.insert(about.host).second) {
      AppendBytesField(tail_, kHostnames, ToNulFreeText(about.host));
    }
  }
  if (left_out_ > 0) {
    warnings.push_back(absl::StrCat(
        "the trace is cut at the worker's buffer cap: the last ", left_out_,
        " events are left out; capture for less time, raise PROFCTL_BUFFER_MB there, or use "
        "`profctl capture`, which has no such limit"));
  }
  for (const std::string& warning : warnings) {
    AppendBytesField(tail_, kWarnings, ToTerminalText(warning));
  }
  uint64_t size = tail_.size();
  for (const Plane* plane : planes_) size += plane->size();
  return size;
}

void XSpaceWriter::Place(char* out) {
  for (Plane* plane : planes_) out = plane->Place(out);
  std::ranges::copy(tail_, out);
}

void XSpaceWriter::Write(const EventBatch& batch) {
  Worker& worker = workers_[batch.worker];
  Lookup lookup(worker, batch);
  for (const Event& event : batch.events) {
    const Kind kind = batch.names[event.name].kind;
    if (!IsWritten(kind)) continue;
    if (worker.unwritten == 0) return;
    --worker.unwritten;
    Plane& plane = lookup.PlaneOf(event);
    Plane::Line& line = lookup.LineOf(plane, event);
    if (!plane.Write(line, lookup.NameOf(plane, event), kind, event)) overflowed_ = true;
  }
}

bool XSpaceWriter::IsWhole() const {
  return !overflowed_ && std::ranges::all_of(planes_, &Plane::IsWhole);
}

}  // namespace profctl::trace
