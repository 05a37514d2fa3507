// One worker's allocators: their totals, their peaks, and the ops that held memory at each peak.
//
//   for (const EventBatch& batch : batches) stats.Add(batch);
//   for (const EventBatch& batch : batches) stats.AddAgain(batch);
//   stats.Rows();
//
// Threads' batches are not in time order. So one pass finds when each peak was, and a second finds
// what had last happened at each address by then. Memory grows with the number of addresses.
// Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_ALLOCATOR_STATS_H_
#define PROFCTL_ANALYSIS_SUMMARY_ALLOCATOR_STATS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_set.h"
#include "trace/model/event.h"

namespace profctl::analysis {

struct MemoryHolder {
  std::optional<std::string> op;  // Absent for blocks allocated outside every span.
  int64_t bytes = 0;
  uint64_t blocks = 0;
};

// Blocks from before the capture count towards the peak and live bytes as far as their frees show
// that they were there.
struct AllocatorRow {
  std::string name;
  uint64_t allocations = 0;
  uint64_t frees = 0;
  int64_t total_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t live_bytes = 0;
  std::optional<int64_t>
      peak_ns;  // When it was first reached. Absent if that was before the capture.
  // Its count was above zero before its first event, so it includes some older blocks.
  bool counts_older = false;
  std::vector<MemoryHolder> holders;  // At the peak, the largest first.
};

class AllocatorStats {
 public:
  void Add(const trace::EventBatch& batch);
  void AddAgain(const trace::EventBatch& batch);

  bool empty() const { return allocators_.empty(); }

  // By name.
  std::vector<AllocatorRow> Rows() const;

 private:
  // An event's time and then its place in the pass, which orders one thread's events of one time.
  using Moment = std::pair<int64_t, uint64_t>;

  // One thread's first and last use of an allocator.
  struct Ends {
    int64_t in_use_before = 0;
    int64_t in_use_after = 0;
    Moment last;
  };
  struct Block {
    Moment moment;
    int64_t bytes = 0;
    const std::string* op = nullptr;
  };
  struct Allocator {
    AllocatorRow row;
    int64_t net_bytes = 0;
    int64_t older_bytes = 0;  // How far the count fell below where it began.
    std::optional<Moment> first;
    std::optional<Moment> peak;
    absl::flat_hash_map<uint64_t, Ends> tracks;   // By id.
    absl::flat_hash_map<uint64_t, Block> blocks;  // By address.

    int64_t LiveBytes() const;
    std::vector<MemoryHolder> Holders() const;
  };

  std::map<std::string, Allocator, std::less<>> allocators_;
  absl::node_hash_set<std::string> ops_;
  uint64_t added_ = 0;
  uint64_t added_again_ = 0;
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_ALLOCATOR_STATS_H_
