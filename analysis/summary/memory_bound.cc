#include "analysis/summary/memory_bound.h"

#include <algorithm>
#include <cmath>

#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

// The most that an allocator can have held beyond its count.
std::optional<int64_t> UncountedBytes(const Summary& summary, size_t worker,
                                      const AllocatorRow& allocator) {
  const trace::WorkerInfo& info = summary.info.workers[worker];
  // PyTorch's profiler gives the CUDA allocator's own total, if it gives any.
  if (summary.info.imported && allocator.name.starts_with("cuda:") && allocator.counts_older) {
    return 0;
  }
  // `profctl run -o` records a process from its start, but a PyTorch one only from when it trains.
  if (std::ranges::count(info.sources, "pytorch", &trace::SourceInfo::name) == 0) {
    return info.exited ? std::optional<int64_t>(0) : std::nullopt;
  }
  // PyTorch's CPU tensors are in the process's own memory. Other allocators' blocks need not be.
  const auto& counters = summary.workers[worker].process_counters;
  const auto resident = counters.find("resident_bytes");
  if (allocator.name != "cpu" || resident == counters.end()) return std::nullopt;
  constexpr double kMostBytes = 0x1p62;  // A damaged file may hold any number.
  return std::llround(std::clamp(resident->second.first, 0.0, kMostBytes));
}

}  // namespace

std::optional<int64_t> PeakUpperBound(const Summary& summary, size_t worker) {
  const std::vector<AllocatorRow>& allocators = summary.workers[worker].allocators;
  // An allocator that is used only during the skipped steps has no row.
  if (summary.options.skip_steps > 0) return std::nullopt;
  if (allocators.empty() && !summary.info.workers[worker].exited) return std::nullopt;
  int64_t bound = 0;
  for (const AllocatorRow& allocator : allocators) {
    const std::optional<int64_t> uncounted = UncountedBytes(summary, worker, allocator);
    if (!uncounted) return std::nullopt;
    bound = std::max(bound, trace::SaturatingAdd(allocator.peak_bytes, *uncounted));
  }
  return bound;
}

}  // namespace profctl::analysis
