// Pairs each of one worker's frees with its allocation. Threads' batches are not in time order, so
// this takes a pass of its own, and its memory grows with the number of allocations.
//
//   FreeIndex frees;
//   for (const EventBatch& batch : batches) frees.Add(batch);
//   frees.Finish();
//
// Allocations and frees are numbered together, from 0, in the order in which they were read.
// Not thread-safe.

#ifndef PROFCTL_TRACE_STATS_FREE_INDEX_H_
#define PROFCTL_TRACE_STATS_FREE_INDEX_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/model/event.h"

namespace profctl::trace {

class FreeIndex {
 public:
  struct Entry {
    int64_t time_ns = 0;
    int64_t bytes = 0;
    uint64_t address = 0;
    uint32_t allocator = 0;
    bool in_span = false;
    const Entry* partner = nullptr;
  };

  FreeIndex() = default;
  FreeIndex(const FreeIndex&) = delete;
  FreeIndex& operator=(const FreeIndex&) = delete;

  void Add(const EventBatch& batch);
  void Finish();

  // The free of an allocation that was made in a span, or the reverse. Null if there is none.
  const Entry* PartnerOf(uint64_t number) const {
    return number < entries_.size() ? entries_[number].partner : nullptr;
  }
  uint64_t NumberOf(const Entry& entry) const { return &entry - entries_.data(); }

 private:
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, uint32_t> allocators_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_FREE_INDEX_H_
