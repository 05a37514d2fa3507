// How each GPU was used, and the kernels by name. Memory grows with the number of devices and
// names, and not with that of kernels. Not thread-safe.

#ifndef PROFCTL_ANALYSIS_SUMMARY_GPU_STATS_H_
#define PROFCTL_ANALYSIS_SUMMARY_GPU_STATS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "analysis/summary/covered_time.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::analysis {

struct GpuRow {
  uint16_t device = 0;
  uint64_t kernels = 0;
  int64_t kernel_ns = 0;  // A plain sum. In the other times, streams that run at once count once.
  int64_t busy_ns = 0;
  int64_t idle_ns = 0;  // The rest of the worker's window.
  int64_t communication_ns = 0;
  int64_t exposed_communication_ns = 0;  // While no other kernel ran.
  uint64_t copies = 0;                   // Sets included.
  int64_t copied_bytes = 0;
  // If false, events came too far out of order, and some busy time is missing.
  bool is_exact = true;
};

struct KernelRow {
  std::string name;
  bool communication = false;
  uint64_t count = 0;
  int64_t total_ns = 0;
  std::optional<std::string> launched_by;  // The span that launched the most of its time.
};

class GpuStats {
 public:
  explicit GpuStats(const trace::CaptureInfo& info) : info_(info) {}

  // Takes what trace::GpuLaunches gives.
  void Add(const trace::EventBatch& work, std::span<const trace::Launch> launches);

  // By device.
  std::vector<GpuRow> Devices(size_t worker);
  // The largest total first.
  std::vector<KernelRow> Kernels() const;

 private:
  struct Device {
    explicit Device(size_t window)
        : busy(window), kernels(window), compute(window), communication(window) {}

    GpuRow row;
    CoveredTime busy;
    CoveredTime kernels;
    CoveredTime compute;
    CoveredTime communication;
  };
  struct Kernel {
    KernelRow row;
    absl::flat_hash_map<std::string, int64_t> by_span;
  };

  Kernel& FindKernel(const trace::Name& name);
  void AddKernel(Kernel& kernel, int64_t ns, const trace::Launch& launch);

  const trace::CaptureInfo& info_;
  std::map<std::pair<size_t, uint16_t>, Device> devices_;
  absl::node_hash_map<std::string, Kernel> kernels_;
  size_t spans_ = 0;  // The number of entries in all by_span maps.
};

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_GPU_STATS_H_
