// TensorFlow's RunMetadata: one message, with a device for each worker.
//
// A device's size comes before its spans, and those must be together, while a capture interleaves
// its workers. So one pass measures, and later ones write. Each of those streams one device and
// keeps the next few in memory, and decodes the chunks of no others. A capture with
// allocations takes one more pass first, which finds when each block was freed.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "trace/detail/free_index.h"
#include "trace/export/device_stats.h"
#include "trace/export/formats.h"
#include "trace/export/labels.h"
#include "trace/export/wire.h"
#include "trace/text.h"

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

struct Device {
  size_t worker = 0;
  std::string name;
  uint64_t span_bytes = 0;
  std::unique_ptr<FreeIndex> frees = std::make_unique<FreeIndex>();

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

// One pass. Gives `take` the encoded spans of `devices`, with the index of the one they belong to.
absl::Status EncodeSpans(CaptureReader& reader, const Selection& selection,
                         std::span<const Device> devices,
                         absl::FunctionRef<absl::Status(size_t, std::string_view)> take) {
  if (devices.empty()) return absl::OkStatus();
  Selection slice{.from_ns = selection.from_ns, .to_ns = selection.to_ns};
  std::vector<size_t> device_of(reader.info().workers.size());
  std::vector<DeviceStatsEncoder> encoders;
  for (const Device& device : devices) {
    device_of[device.worker] = slice.workers.size();
    slice.workers.push_back(device.worker);
    encoders.emplace_back(reader.info().start_wall_ns, device.frees.get());
  }
  return reader.Read(slice, [&](const EventBatch& batch) {
    const size_t device = device_of[batch.worker];
    return encoders[device].Encode(batch, kRunBytes,
                                   [&](std::string_view fields) { return take(device, fields); });
  });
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
  absl::Status encoded =
      EncodeSpans(reader, selection, devices, [&](size_t device, std::string_view fields) {
        sizes[device] += fields.size();
        if (device == 0) {
          out.Write(fields);
        } else {
          kept[device] += fields;
        }
        return out.status();
      });
  if (!encoded.ok()) return encoded;
  for (size_t i = 0; i < devices.size(); ++i) {
    if (sizes[i] != devices[i].span_bytes) {
      return absl::DataLossError("the capture changed while it was read; export it again");
    }
    if (i > 0) out.Write(devices[i].Head());
    // In parts, or the stream's buffer would grow to hold a second copy.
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
  if (absl::Status read = IndexFrees(reader, selection, devices); !read.ok()) return read;
  absl::Status measured =
      EncodeSpans(reader, selection, devices, [&](size_t device, std::string_view fields) {
        devices[device].span_bytes += fields.size();
        return absl::OkStatus();
      });
  if (!measured.ok()) return measured;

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
    if (absl::Status written = WritePass(reader, selection, pass, out); !written.ok()) {
      return written;
    }
    rest = rest.subspan(pass.size());
  }
  out.Write(notes);
  return out.status();
}

}  // namespace profctl::trace
