#include "convert/export/tensorflow/run_metadata_pieces.h"

#include "convert/export/tensorflow/stream_devices.h"
#include "profctl/v1/run_metadata.pb.h"

namespace profctl::trace {
namespace {

// A piece ends with the span that takes it past this size. Parsed, a piece takes several times its
// bytes, and that memory is the profiled job's.
constexpr size_t kPieceBytes = 256 << 10;
constexpr size_t kMaxDeviceNameAndFramingBytes = 64 << 10;
static_assert(kPieceBytes + DeviceStatsEncoder::kMaxSpanBytes + kMaxDeviceNameAndFramingBytes <
              RunMetadataPieces::kMaxPieceBytes);

}  // namespace

RunMetadataPieces::RunMetadataPieces(const WorkerInfo& worker, int64_t zero_wall_ns)
    : device_(DeviceName(worker)), zero_wall_ns_(zero_wall_ns) {}

absl::Status RunMetadataPieces::Add(const EventBatch& batch,
                                    absl::FunctionRef<absl::Status(v1::RunMetadata& piece)> send) {
  return SplitByStream(batch, [&](uint64_t stream, const EventBatch& part) {
    DeviceStatsEncoder& encoder = encoders_.try_emplace(stream, zero_wall_ns_).first->second;
    return encoder.Encode(part, kPieceBytes, [&](std::string_view fields) {
      encoder.RepeatThreadNames();
      v1::RunMetadata piece;
      v1::DeviceStepStats& device = *piece.mutable_step_stats()->add_dev_stats();
      if (!device.ParseFromString(fields)) {
        return absl::InternalError("a RunMetadata piece was encoded wrongly; please report this");
      }
      device.set_device(StreamDeviceName(device_, stream));
      return send(piece);
    });
  });
}

}  // namespace profctl::trace
