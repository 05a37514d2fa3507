// Collects each worker's latest parts in the collectives that can bound its clock. Where a
// collective only queues a kernel, the kernel's times are its part. A communication kernel that no
// collective launched is a collective itself, known by its step and its order. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_TIMES_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_TIMES_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "convert/import/common/collective_bounds.h"
#include "convert/import/common/iterations.h"
#include "trace/model/capture_info.h"
#include "trace/model/collective.h"
#include "trace/model/event.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::trace {

class CollectiveTimes {
 public:
  // `iterations` has an entry for each worker. Both arguments must outlive this object.
  CollectiveTimes(const CaptureInfo& info, std::span<const Iterations> iterations);

  void Add(const EventBatch& batch);
  void Finish();

  // Call this once for each worker, after Finish. The times are on the batches' clock.
  std::vector<CollectiveTime> Take(size_t index);

 private:
  // A call into the GPU's runtime.
  struct Call {
    int64_t correlation;
    int64_t start_ns;
  };
  struct Kernel {
    int64_t correlation;
    CollectiveTime alone;  // It has a place only if it can be matched without a collective.
  };
  struct Worker {
    std::deque<CollectiveTime> own;
    std::deque<Kernel> kernels;
    // By correlation. A collective that cannot bound a clock has no entry in the optional.
    std::deque<std::pair<int64_t, std::optional<CollectiveTime>>> launches;
    absl::flat_hash_map<uint64_t, std::vector<Call>> calls;  // Each track's latest.
    std::optional<std::string> kernel_group;
    std::map<uint32_t, PlaceInStep> last_kernels;  // By series.
  };

  std::optional<uint32_t> SeriesOf(std::string_view group, std::string_view name, bool of_kernels);
  CollectiveType TypeOf(std::string_view name);
  void AddCollective(const EventBatch& batch, const Event& event);
  void AddKernels(const EventBatch& work, std::span<const Launch> launches);

  const std::span<const Iterations> iterations_;
  GpuLaunches launches_;
  std::vector<Worker> workers_;
  std::map<std::tuple<std::string, std::string, bool>, uint32_t> series_;
  absl::flat_hash_map<std::string, CollectiveType> types_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_COLLECTIVE_TIMES_H_
