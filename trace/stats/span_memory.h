// Charges one worker's allocations to the innermost span around each.
//
//   SpanMemory memory(&frees);
//   if (kind == Kind::kAllocation) memory.Add(batch, event);
//   if (!IsInstant(kind)) Use(memory.Take(batch, event));
//
// With a FreeIndex of the same batches, a free is filed under the span that allocated, and all is
// exact. Without one it is charged to the span that frees, and what a span holds is bounded, which
// suits a live worker. Not thread-safe.

#ifndef PROFCTL_TRACE_STATS_SPAN_MEMORY_H_
#define PROFCTL_TRACE_STATS_SPAN_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "trace/model/event.h"
#include "trace/stats/free_index.h"
#include "trace/stats/open_charges.h"

namespace profctl::trace {

// One span's use of one allocator.
struct AllocatorUse {
  struct Record {
    int64_t time_ns = 0;
    int64_t bytes = 0;     // Negative for a free.
    uint64_t number = 0;   // Orders the records of one time.
    bool foreign = false;  // The free of a block that no span is known to have allocated.
  };

  std::string allocator;
  int64_t total_bytes = 0;
  int64_t peak_bytes = 0;       // The most that the span held at once.
  int64_t live_bytes = 0;       // What it held when it ended.
  int64_t in_use_bytes = 0;     // The whole allocator's, after the span last used it.
  std::vector<Record> records;  // In time order.
};

class SpanMemory {
 public:
  // The bounds for one span. Past the first, neighbouring records are summed. Past the second,
  // further allocators share the name kOtherAllocators.
  static constexpr size_t kMaxRecords = 4096;
  static constexpr size_t kMaxAllocators = 32;
  static constexpr std::string_view kOtherAllocators = "[others]";

  // `frees` may be null, and otherwise outlives this.
  explicit SpanMemory(const FreeIndex* frees) : frees_(frees) {}

  // Call these for every allocation and every span, in the reader's order.
  void Add(const EventBatch& batch, const Event& event);
  std::vector<AllocatorUse> Take(const EventBatch& batch, const Event& span);

 private:
  const FreeIndex* frees_;
  uint64_t next_number_ = 0;
  OpenCharges<std::vector<AllocatorUse>> open_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_SPAN_MEMORY_H_
