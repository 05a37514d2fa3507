// Turns one worker's batches into RunMetadata messages that are small enough to send, and that
// merge into one. This is what a plain gRPC client gets.
//
//   RunMetadataPieces pieces(worker, zero_wall_ns);
//   pieces.Add(batch, [&](v1::RunMetadata& piece) { return Send(std::move(piece)); });
//
// Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_TENSORFLOW_RUN_METADATA_PIECES_H_
#define PROFCTL_CONVERT_EXPORT_TENSORFLOW_RUN_METADATA_PIECES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "convert/export/tensorflow/device_stats.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"

namespace profctl::v1 {
class RunMetadata;
}  // namespace profctl::v1

namespace profctl::trace {

class RunMetadataPieces {
 public:
  // Every piece serialises to less than this.
  static constexpr size_t kMaxPieceBytes = 900 << 10;

  // An event's time plus `zero_wall_ns` is its time since the Unix epoch.
  RunMetadataPieces(const WorkerInfo& worker, int64_t zero_wall_ns);

  // Calls `send` with pieces that hold all the spans of `batch`, so never if it has none, and stops
  // at the first error. Each piece names the threads that it uses. `send` may move from it.
  absl::Status Add(const EventBatch& batch,
                   absl::FunctionRef<absl::Status(v1::RunMetadata& piece)> send);

 private:
  std::string device_;
  int64_t zero_wall_ns_;
  std::map<uint64_t, DeviceStatsEncoder> encoders_;  // By stream.
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_TENSORFLOW_RUN_METADATA_PIECES_H_
