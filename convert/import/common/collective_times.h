// Collects each worker's latest parts in the collectives that can bound its clock. Where a
// collective only queues a kernel, the kernel's times are its part. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_TIMES_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_TIMES_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "convert/import/common/collective_bounds.h"
#include "trace/model/event.h"

namespace profctl::trace {

class CollectiveTimes {
 public:
  explicit CollectiveTimes(size_t workers) : workers_(workers) {}

  void Add(const EventBatch& batch);

  // Call this once for each worker. The times are on the batches' clock.
  std::vector<CollectiveTime> Take(size_t index);

 private:
  using CollectiveId = std::pair<uint32_t, int64_t>;

  // A kernel, or a call into the GPU's runtime.
  struct Correlated {
    int64_t correlation;
    int64_t start_ns;
    int64_t end_ns;
  };
  struct Worker {
    std::deque<CollectiveTime> own;
    std::deque<Correlated> kernels;
    std::deque<std::pair<int64_t, CollectiveId>> launches;         // By correlation.
    absl::flat_hash_map<uint64_t, std::vector<Correlated>> calls;  // Each track's latest.
  };

  void AddCollective(const EventBatch& batch, const Event& event);

  std::vector<Worker> workers_;
  std::map<std::pair<std::string, std::string>, uint32_t> series_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_TIMES_H_
