// Links each kernel and copy to the call that launched it, and that to the innermost other span
// which was open on the call's thread.
//
//   GpuLaunches launches(reader.info());
//   for (const EventBatch& batch : ...) launches.Add(batch, use);
//   launches.Finish(use);
//
// The three can come in any order, so each waits in a window of bounded size, and the work is given
// out late, though in its order on each track. A link to something that has left its window is
// missing. Not thread-safe.

#ifndef PROFCTL_TRACE_STATS_GPU_LAUNCHES_H_
#define PROFCTL_TRACE_STATS_GPU_LAUNCHES_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"

namespace profctl::trace {

struct Launch {
  std::optional<int64_t> call_ns;  // The call's start, and its track's id.
  uint64_t call_track = 0;
  // Its thread, and its middle, since its source's clock may differ a little from the spans'.
  uint32_t tid = 0;
  int64_t middle_ns = 0;
  std::optional<std::string_view> span;
};

// Returns the id that a call shares with its work, if the event has one.
std::optional<int64_t> ReadCorrelation(const Event& event);

class GpuLaunches {
 public:
  // Receives batches of only kernels and copies, with a launch for each. Views last for the call.
  using Use = absl::FunctionRef<void(const EventBatch& work, std::span<const Launch> launches)>;

  // How many spans can wait, for all workers together. As many calls can, and a quarter as many
  // kernels and copies.
  static constexpr size_t kWindow = 1 << 20;

  explicit GpuLaunches(const CaptureInfo& info, size_t window = kWindow);
  ~GpuLaunches();

  void Add(const EventBatch& batch, Use use);
  void Finish(Use use);

 private:
  class Window;

  std::vector<std::unique_ptr<Window>> windows_;  // By worker. Null if it did not record the GPU.
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_GPU_LAUNCHES_H_
