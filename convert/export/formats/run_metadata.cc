// TensorFlow's RunMetadata: one message, with a device for each worker and each GPU stream.
//
// A device's size comes before its spans, and those must be together, while a capture interleaves
// its workers. So one pass measures, and later ones write. Each of those streams one device and
// keeps the next few in memory, and decodes the chunks of no others. A capture with
// allocations takes one more pass first, which finds when each block was freed.

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/encoding/wire.h"
#include "convert/export/formats.h"
#include "convert/export/tensorflow/device_stats.h"
#include "convert/export/tensorflow/stream_devices.h"
#include "trace/stats/free_index.h"

namespace profctl::trace {
namespace {

// Field numbers, from run_metadata.proto.
enum RunMetadata : uint8_t { kStepStats = 1, kSessionMetadata = 5 };
enum StepStats : uint8_t { kDevStats = 1 };
enum DeviceStepStats : uint8_t { kDevice = 1 };
enum SessionMetadata : uint8_t { kSessionName = 1 };

// Parsers keep sizes in an int, and the C++ one needs a few bytes of that range for itself.
constexpr uint64_t kMaxMessageBytes = (uint64_t{1} << 31) - 64;
// With the limit above, this allows at most 65 writing passes, however many workers there are.
constexpr uint64_t kMaxKeptBytes = 32 << 20;
constexpr size_t kRunBytes = 64 << 10;

using DeviceKey = std::pair<size_t, uint64_t>;  // A worker and a stream.

struct Device {
  size_t worker = 0;
  std::string name;
  uint64_t stream = kHostStream;
  uint64_t span_bytes = 0;
  std::unique_ptr<FreeIndex> frees = std::make_unique<FreeIndex>();

  DeviceKey key() const { return {worker, stream}; }

  // Everything that comes before the spans.
  std::string Head() const {
    std::string name_field;
    AppendBytesField(name_field, kDevice, name);
    std::string head;
    AppendBytesHead(head, kDevStats, name_field.size() + span_bytes);
    return head + name_field;
  }
};

// Readers merge devices that share a name, so the second of a name gets " #2". That is decided
// among all workers, so that a device has the same name in every slice.
std::vector<Device> ListDevices(const CaptureInfo& info, const Selection& selection) {
  std::vector<Device> devices;
  absl::flat_hash_map<std::string, int> uses;
  for (size_t i = 0; i < info.workers.size(); ++i) {
    std::string name = DeviceName(info.workers[i]);
    for (int use = ++uses[name]; use > 1; use = ++uses[name]) absl::StrAppend(&name, " #", use);
    if (selection.Includes(i)) devices.push_back({i, std::move(name)});
  }
  return devices;
}

absl::Status IndexFrees(CaptureReader& reader, const Selection& selection,
                        std::span<const Device> devices) {
  if ((reader.info().categories & kMemoryCategory) == 0) return absl::OkStatus();
  std::vector<FreeIndex*> frees_of(reader.info().workers.size());
  for (const Device& device : devices) frees_of[device.worker] = device.frees.get();
  absl::Status read = reader.Read(selection, [&](const EventBatch& batch) {
    frees_of[batch.worker]->Add(batch);
    return absl::OkStatus();
  });
  for (const Device& device : devices) device.frees->Finish();
  return read;
}

// One pass. Gives `take` the encoded spans of `devices`, which are in order, with the one they
// belong to. With `all_streams`, also those of their workers' other streams.
absl::Status EncodeSpans(CaptureReader& reader, const Selection& selection,
                         std::span<const Device> devices, bool all_streams,
                         absl::FunctionRef<absl::Status(DeviceKey, std::string_view)> take) {
  if (devices.empty()) return absl::OkStatus();
  const int64_t zero_wall_ns = reader.info().start_wall_ns;
  Selection slice{.from_ns = selection.from_ns, .to_ns = selection.to_ns};
  std::map<DeviceKey, DeviceStatsEncoder> encoders;
  for (const Device& device : devices) {
    slice.workers.push_back(device.worker);
    encoders.try_emplace(device.key(), zero_wall_ns, device.frees.get());
  }
  return reader.Read(slice, [&](const EventBatch& batch) {
    return SplitByStream(batch, [&](uint64_t stream, const EventBatch& part) {
      const DeviceKey key(batch.worker, stream);
      if (!all_streams && !encoders.contains(key)) return absl::OkStatus();
      return encoders.try_emplace(key, zero_wall_ns)
          .first->second.Encode(part, kRunBytes,
                                [&](std::string_view fields) { return take(key, fields); });
    });
  });
}

// Finds the devices' sizes, and puts each worker's streams after it.
absl::Status Measure(CaptureReader& reader, const Selection& selection,
                     std::vector<Device>& devices) {
  std::map<DeviceKey, uint64_t> sizes;
  absl::Status encoded = EncodeSpans(reader, selection, devices, /*all_streams=*/true,
                                     [&](DeviceKey key, std::string_view fields) {
                                       sizes[key] += fields.size();
                                       return absl::OkStatus();
                                     });
  for (Device& host : std::exchange(devices, {})) {
    const DeviceKey key = host.key();
    const std::string name = host.name;
    host.span_bytes = sizes[key];
    devices.push_back(std::move(host));
    for (auto size = sizes.upper_bound(key); size != sizes.end() && size->first.first == key.first;
         ++size) {
      const uint64_t stream = size->first.second;
      devices.push_back({key.first, StreamDeviceName(name, stream), stream, size->second});
    }
  }
  return encoded;
}

// The first device, and as many after it as fit in memory.
std::span<const Device> NextPass(std::span<const Device> devices) {
  size_t count = 1;
  for (uint64_t kept_bytes = 0; count < devices.size(); ++count) {
    kept_bytes += devices[count].span_bytes;
    if (kept_bytes > kMaxKeptBytes) break;
  }
  return devices.first(count);
}

absl::Status WritePass(CaptureReader& reader, const Selection& selection,
                       std::span<const Device> devices, ExportStream& out) {
  std::vector<std::string> kept(devices.size());
  for (size_t i = 1; i < devices.size(); ++i) kept[i].reserve(devices[i].span_bytes);
  std::vector<uint64_t> sizes(devices.size());
  out.Write(devices[0].Head());
  RETURN_IF_ERROR(EncodeSpans(reader, selection, devices, /*all_streams=*/false,
                              [&](DeviceKey key, std::string_view fields) {
                                const size_t device =
                                    std::ranges::lower_bound(devices, key, {}, &Device::key) -
                                    devices.begin();
                                sizes[device] += fields.size();
                                if (device == 0) {
                                  out.Write(fields);
                                } else {
                                  kept[device] += fields;
                                }
                                return out.status();
                              }));
  for (size_t i = 0; i < devices.size(); ++i) {
    if (sizes[i] != devices[i].span_bytes) {
      return absl::DataLossError("the capture changed while it was read; export it again");
    }
    if (i > 0) out.Write(devices[i].Head());
    // It is written in parts, or the stream's buffer would grow to hold a second copy.
    for (size_t start = 0; start < kept[i].size(); start += kRunBytes) {
      out.Write(std::string_view(kept[i]).substr(start, kRunBytes));
    }
  }
  return out.status();
}

// The session's name is the message's one place for free text.
std::string EncodeNotes(const CaptureInfo& info, std::span<const Device> devices) {
  std::string notes = "profctl capture";
  for (const Device& device : devices) {
    if (device.stream != kHostStream) continue;
    absl::StrAppend(&notes, "\n", device.name, ": ", ClockLabel(info.workers[device.worker]));
  }
  for (const std::string& loss : ListLosses(info)) {
    absl::StrAppend(&notes, "\n", kLossCategory, ": ", ToTerminalText(loss));
  }
  std::string session;
  AppendBytesField(session, kSessionName, notes);
  std::string field;
  AppendBytesField(field, kSessionMetadata, session);
  return field;
}

}  // namespace

absl::Status WriteRunMetadata(CaptureReader& reader, const Selection& selection,
                              ExportStream& out) {
  std::vector<Device> devices = ListDevices(reader.info(), selection);
  RETURN_IF_ERROR(IndexFrees(reader, selection, devices));
  RETURN_IF_ERROR(Measure(reader, selection, devices));

  uint64_t device_bytes = 0;
  for (const Device& device : devices) device_bytes += device.Head().size() + device.span_bytes;
  std::string head;
  AppendBytesHead(head, kStepStats, device_bytes);
  const std::string notes = EncodeNotes(reader.info(), devices);
  const uint64_t total_bytes = head.size() + device_bytes + notes.size();
  if (total_bytes > kMaxMessageBytes) {
    return absl::OutOfRangeError(absl::StrCat(
        "this RunMetadata would take ", FormatBytes(total_bytes),
        ", and protobuf cannot read a message past its 2 GB limit; slice the capture with --ranks "
        "or --from/--to, or use --format perfetto, which has no limit"));
  }

  out.Write(head);
  for (std::span<const Device> rest = devices; !rest.empty();) {
    const std::span<const Device> pass = NextPass(rest);
    RETURN_IF_ERROR(WritePass(reader, selection, pass, out));
    rest = rest.subspan(pass.size());
  }
  out.Write(notes);
  return out.status();
}

}  // namespace profctl::trace
