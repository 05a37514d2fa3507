// Reads a capture for a format that says what launched each kernel and copy. Those come in batches
// of their own, later than the reader has them, with the argument kLaunchedByArg.

#ifndef PROFCTL_CONVERT_EXPORT_LINKED_READING_H_
#define PROFCTL_CONVERT_EXPORT_LINKED_READING_H_

#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "trace/file/capture_reader.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::trace {

inline constexpr std::string_view kLaunchedByArg = "launched_by";

// A batch of GPU work has a launch for each event, and any other has none.
absl::Status ReadLinked(
    CaptureReader& reader, const Selection& selection,
    absl::FunctionRef<absl::Status(const EventBatch& batch, std::span<const Launch> launches)>
        visit);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_LINKED_READING_H_
