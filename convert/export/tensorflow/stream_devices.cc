#include "convert/export/tensorflow/stream_devices.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/hash_table.h"
#include "trace/model/gpu.h"

namespace profctl::trace {
namespace {

// A batch whose tables have only what it uses.
struct Part {
  void Add(const EventBatch& from, Event event) {
    const auto [name, is_new_name] = names.try_emplace(event.name, names.size());
    if (is_new_name) batch.names.push_back(from.names[event.name]);
    const auto [track, is_new_track] = tracks.try_emplace(event.track, tracks.size());
    if (is_new_track) batch.tracks.push_back(from.tracks[event.track]);
    event.name = name->second;
    event.track = track->second;
    event.parent = kNoName;
    batch.events.push_back(event);
  }

  EventBatch batch;
  HashMap<uint32_t, uint32_t> names;
  HashMap<uint32_t, uint32_t> tracks;
};

}  // namespace

std::string StreamDeviceName(std::string_view worker_device, uint64_t stream) {
  if (stream == kHostStream) return std::string(worker_device);
  return absl::StrCat(worker_device, " ", GpuStream::OfTrack(stream).TrackName());
}

absl::Status SplitByStream(const EventBatch& batch,
                           absl::FunctionRef<absl::Status(uint64_t, const EventBatch&)> take) {
  if (std::ranges::none_of(batch.tracks, GpuStream::IsTrack, &Track::id)) {
    return take(kHostStream, batch);
  }
  EventBatch host{batch.worker, batch.names, batch.tracks};
  std::map<uint64_t, Part> parts;
  for (const Event& event : batch.events) {
    const uint64_t track = batch.tracks[event.track].id;
    if (GpuStream::IsTrack(track) && !IsInstant(batch.names[event.name].kind)) {
      parts[GpuStream::OfTrack(track).TrackId()].Add(batch, event);
    } else {
      host.events.push_back(event);
    }
  }
  absl::Status status = take(kHostStream, host);
  for (auto& [stream, part] : parts) {
    part.batch.worker = batch.worker;
    if (status.ok()) status = take(stream, part.batch);
  }
  return status;
}

}  // namespace profctl::trace
