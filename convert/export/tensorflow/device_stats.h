// Encodes one worker's spans as the fields of a DeviceStepStats (run_metadata.proto), for both the
// exported file and the pieces that a worker sends. Of the instants, the format has a place
// only for allocations inside spans.
//
//   DeviceStatsEncoder encoder(zero_wall_ns);
//   encoder.Encode(batch, /*run_bytes=*/1 << 16, [&](std::string_view fields) { ... });
//
// Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_TENSORFLOW_DEVICE_STATS_H_
#define PROFCTL_CONVERT_EXPORT_TENSORFLOW_DEVICE_STATS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/hash_table.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"
#include "trace/stats/free_index.h"
#include "trace/stats/span_memory.h"

namespace profctl::trace {

// The worker's label, with nothing in it that makes TensorFlow's Timeline take it for a GPU.
std::string DeviceName(const WorkerInfo& worker);

class DeviceStatsEncoder {
 public:
  // Without a FreeIndex, one span and its thread's name take less than this. Longer text is cut,
  // and ends in "...".
  static constexpr size_t kMaxSpanBytes = 540 << 10;

  // An event's time plus `zero_wall_ns` is its time since the Unix epoch. SpanMemory says what
  // `frees` changes.
  explicit DeviceStatsEncoder(int64_t zero_wall_ns, const FreeIndex* frees = nullptr);

  // Calls `take` with runs of whole node_stats and thread_names fields, and stops at its first
  // error. A run ends with the span that takes it past `run_bytes`, or with the batch.
  absl::Status Encode(const EventBatch& batch, size_t run_bytes,
                      absl::FunctionRef<absl::Status(std::string_view fields)> take);

  // A thread is named once, with its first span. After this call each is named again.
  void RepeatThreadNames() { ++round_; }

 private:
  struct Thread {
    uint32_t id = 0;
    uint64_t named_in_round = 0;
  };

  // Returns the track's thread_id, and names it in `out` if that is due.
  uint32_t UseThread(const Track& track, std::string& out);

  int64_t zero_wall_ns_;
  SpanMemory memory_;
  uint64_t round_ = 1;
  HashMap<uint64_t, Thread> threads_;  // By track id.
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_TENSORFLOW_DEVICE_STATS_H_
