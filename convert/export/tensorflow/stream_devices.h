// RunMetadata has a device for a worker's threads, and one for each of its GPU streams.

#ifndef PROFCTL_CONVERT_EXPORT_TENSORFLOW_STREAM_DEVICES_H_
#define PROFCTL_CONVERT_EXPORT_TENSORFLOW_STREAM_DEVICES_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "trace/model/event.h"

namespace profctl::trace {

// A stream is the id of its first track, and this stands for the threads.
inline constexpr uint64_t kHostStream = 0;

// "rank 2 (host1, pid 41) GPU 0 stream 7". With TensorFlow's own "/stream:7", its Timeline would
// cut each kernel's name at the first "::".
std::string StreamDeviceName(std::string_view worker_device, uint64_t stream);

// Gives `take` each device's part of the batch, and stops at its first error.
absl::Status SplitByStream(
    const EventBatch& batch,
    absl::FunctionRef<absl::Status(uint64_t stream, const EventBatch& part)> take);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_TENSORFLOW_STREAM_DEVICES_H_
